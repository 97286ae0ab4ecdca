package fissionexecutor

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/propagation"

	"nswatcher/internal/fission"
)

// executor stands in for Fission's, without a network, so that tests can run in virtual time.
type executor struct {
	// answer returns 0 to refuse the connection.
	answer func(path string) (status int, body string)
	began  time.Time

	mu     sync.Mutex
	bodies map[string][]string
	times  map[string][]time.Duration
}

func (e *executor) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	e.mu.Lock()
	e.bodies[r.URL.Path], e.times[r.URL.Path] = append(e.bodies[r.URL.Path], string(body)), append(e.times[r.URL.Path], time.Since(e.began))
	e.mu.Unlock()
	status, text := e.answer(r.URL.Path)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	if status == 0 {
		return nil, syscall.ECONNREFUSED
	}
	reply := httptest.NewRecorder()
	reply.WriteHeader(status)
	_, _ = reply.WriteString(text)
	return reply.Result(), nil
}

func (e *executor) received(path string) []string {
	synctest.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.bodies[path]
}

func always(status int, body string) func(string) (int, string) {
	return func(string) (int, string) { return status, body }
}

const (
	pooled   = `{"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":"poolmgr"}}}`
	deployed = `{"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":"newdeploy"}}}`
	metadata = `{"namespace":"static","name":"fn","uid":"u","resourceVersion":"7","generation":2}`
)

func newSource(t *testing.T, spec string, answer func(string) (int, string)) (*Source, *executor) {
	t.Helper()
	var function fission.Function
	require.NoError(t, json.Unmarshal([]byte(`{"metadata":`+metadata+`,"spec":`+spec+`}`), &function))
	client := New(Options{URL: "http://executor/", TriesPerAddress: 3, ReleaseTimeout: time.Hour, Propagator: propagation.TraceContext{}})
	e := &executor{answer: answer, began: time.Now(), bodies: map[string][]string{}, times: map[string][]time.Duration{}}
	client.transport = e
	go client.Run(t.Context())
	return client.Source(&function), e
}

func callOnce(t *testing.T, source *Source) string {
	t.Helper()
	call := source.Call()
	defer call.Finish(t.Context())
	address, err := call.Address(t.Context())
	assert.NoError(t, err)
	return address
}

func TestTheExecutorGetsTheWholeFunction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const spec = `{
			"environment":{"namespace":"static","name":"node"},
			"package":{"packageref":{"namespace":"static","name":"code","resourceversion":"3"},"functionName":"main"},
			"secrets":[{"namespace":"static","name":"s"}], "configmaps":[{"namespace":"static","name":"c"}], "resources":{"limits":{"cpu":"1"}},
			"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":"container","MinScale":1,"MaxScale":2,"TargetCPUPercent":3,"SpecializationTimeout":4,
				"hpaMetrics":[{"type":"Resource"}],"hpaBehavior":{"scaleUp":{"selectPolicy":"Max"}}}},
			"functionTimeout":5,"idletimeout":6,"concurrency":7,"requestsPerPod":8,"onceOnly":true,"retainPods":9,"podspec":{"containers":null,"hostname":"h"}}`
		source, e := newSource(t, spec, always(http.StatusOK, "fn.static"))
		callOnce(t, source)
		assert.JSONEq(t, `{"metadata":`+metadata+`,"spec":`+spec+`}`, e.received(addressPath)[0])
	})
}

func TestAPodIsAskedForAndReleasedAtEachCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, e := newSource(t, pooled, always(http.StatusOK, "fd00::5:8888"))
		for range 3 {
			assert.Equal(t, "[fd00::5]:8888", callOnce(t, source))
		}
		assert.Len(t, e.received(addressPath), 3)
		require.Len(t, e.received(releasePath), 3)
		assert.JSONEq(t, `{"FnMetadata":`+metadata+`,"FnExecutorType":"poolmgr","ServiceURL":"fd00::5:8888"}`, e.received(releasePath)[0])
	})
}

func TestACallDoesNotOvertakeTheReleaseOfItsOnlyPod(t *testing.T) {
	for spec, want := range map[string]time.Duration{pooled: 10 * time.Millisecond, `{"requestsPerPod":2}`: 0} {
		synctest.Test(t, func(t *testing.T) {
			source, e := newSource(t, spec, func(path string) (int, string) {
				if path == releasePath {
					time.Sleep(10 * time.Millisecond)
				}
				return http.StatusOK, "10.0.0.1:8888"
			})
			callOnce(t, source)
			callOnce(t, source)
			source.client.Stop(t.Context())
			assert.Equal(t, []time.Duration{0, want}, e.times[addressPath])
			assert.Equal(t, want+10*time.Millisecond, time.Since(e.began), "Stop waits for the last release")
		})
	}
}

func TestFailedQuestionsAreRepeatedAsFissionsRouterRepeatsThem(t *testing.T) {
	repeated := []time.Duration{0, time.Second, 3 * time.Second, 7 * time.Second, 15 * time.Second}
	for status, want := range map[int][]time.Duration{0: repeated, 429: repeated, 500: repeated, 503: repeated, 501: {0}, 404: {0}, 400: {0}} {
		synctest.Test(t, func(t *testing.T) {
			source, e := newSource(t, pooled, always(status, "why"))
			call := source.Call()
			_, err := call.Address(t.Context())
			require.Error(t, err)
			call.Finish(t.Context())
			assert.Equal(t, want, e.times[addressPath], status)
			assert.Empty(t, e.received(releasePath))
		})
	}
}

func TestACallThatTimesOutAtItsConcurrencySaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, e := newSource(t, `{"functionTimeout":2}`, always(http.StatusTooManyRequests, "limit reached"))
		_, err := source.Call().Address(t.Context())
		var refusal *StatusError
		require.ErrorAs(t, err, &refusal)
		assert.True(t, refusal.IsFull())
		assert.Equal(t, 2*time.Second, time.Since(e.began))
	})
}

func TestAServiceIsAskedForOnceAMinuteAndTappedWhileItIsCalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, e := newSource(t, deployed, always(http.StatusOK, "fn.static"))
		for range 89 {
			assert.Equal(t, "fn.static", callOnce(t, source))
			time.Sleep(time.Second + time.Millisecond)
		}
		time.Sleep(time.Hour)
		assert.Len(t, e.received(addressPath), 2)
		assert.Empty(t, e.received(releasePath))
		require.Len(t, e.received(tapPath), 90/5)
		assert.JSONEq(t, `[{"FnMetadata":`+metadata+`,"FnExecutorType":"newdeploy","ServiceURL":"http://fn.static"}]`, e.received(tapPath)[0])
	})
}

func TestCallsShareAQuestionThatOutlivesItsFirstCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, e := newSource(t, deployed, func(path string) (int, string) {
			if path == addressPath {
				time.Sleep(10 * time.Second)
			}
			return http.StatusOK, "fn.static"
		})
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := source.Call().Address(impatient)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, "fn.static", callOnce(t, source))
		assert.Len(t, e.received(addressPath), 1)
	})
}

func TestWhenAnUnreachableAddressIsGivenUp(t *testing.T) {
	for name, c := range map[string]struct {
		spec      string
		isTimeout bool
		questions int
	}{
		"a pod that refuses": {pooled, false, 6}, "a slow pod": {pooled, true, 2},
		"a Service that refuses": {deployed, false, 2}, "a slow Service": {deployed, true, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			source, e := newSource(t, c.spec, always(http.StatusOK, "address"))
			call := source.Call()
			for range 6 {
				_, err := call.Address(t.Context())
				require.NoError(t, err)
				call.Unreachable(c.isTimeout)
			}
			assert.Len(t, e.received(addressPath), c.questions, name)
			assert.Empty(t, e.received(releasePath), "%s stays taken", name)
			if call.Finish(t.Context()); c.spec == pooled {
				assert.Len(t, e.received(releasePath), c.questions, name)
			}
		})
	}
}
