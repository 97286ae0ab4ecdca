package shared

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/echo"
	"nswatcher/integration/lab/routing"
)

func podsOfFunction(t *testing.T, ns *lab.Namespace, function lab.Endpoint) map[string]lab.PodState {
	t.Helper()
	return lab.Snapshot(t, ns.Name, "functionName="+function.Name)
}

func waitPodsOfFunction(t *testing.T, ns *lab.Namespace, function lab.Endpoint, count int) {
	t.Helper()
	cli.New(t, ns).WaitPods("functionName="+function.Name, count)
}

// requirePodsStay fails if a pod with the labels comes, goes or restarts within three seconds.
func requirePodsStay(t *testing.T, ns *lab.Namespace, selector string, want map[string]lab.PodState) {
	t.Helper()
	lab.Consistently(t, 3*time.Second, "the pods to stay as they are", func() error {
		if got := lab.Snapshot(t, ns.Name, selector); !maps.Equal(want, got) {
			return fmt.Errorf("they were %v, and are %v", want, got)
		}
		return nil
	})
}

func TestExecutorSpecializesNoPodForACallThatIsGone(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	abandoned, rushed := ns.DeployCold(lab.Function{Code: lab.Slow(time.Second, "late")}), ns.DeployCold(lab.Function{})
	ns.WaitPools(1)

	t.Run("20 callers leave after half a second", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		var calls sync.WaitGroup
		for range 20 {
			calls.Go(func() {
				_, err := routing.Fetch(ctx, lab.RouterURL(abandoned.Path))
				assert.ErrorIs(t, err, context.DeadlineExceeded)
			})
		}
		calls.Wait()

		waitPodsOfFunction(t, ns.For(t), abandoned, 1)
		taken := podsOfFunction(t, ns, abandoned)
		ns.For(t).WaitPools(1)
		requirePodsStay(t, ns, "functionName="+abandoned.Name, taken)
		require.NoError(t, lab.Answers(abandoned.Path, http.StatusOK, "late"))
		assert.Equal(t, taken, podsOfFunction(t, ns, abandoned), "the next caller gets the pod")
	})

	t.Run("300 calls arrive at once", func(t *testing.T) {
		var calls sync.WaitGroup
		for range 300 {
			calls.Go(func() { assert.NoError(t, lab.Answers(rushed.Path, http.StatusOK, rushed.Code)) })
		}
		calls.Wait()

		// A claim may be under way when the last call ends.
		most := len(podsOfFunction(t, ns, rushed)) + 1
		ns.For(t).WaitPools(1)
		taken := podsOfFunction(t, ns, rushed)
		assert.LessOrEqual(t, len(taken), min(most, 8))
		requirePodsStay(t, ns, "functionName="+rushed.Name, taken)
	})
}

func TestExecutorCountsIdleTimeFromTheEndOfTheLastCall(t *testing.T) {
	lab.Parallel(t)
	const idleSeconds, callSeconds = 6, 12
	ns := lab.Managed(t)
	for name, long := range map[string]struct {
		code     string
		executor fv1.ExecutorType
		call     func(t *testing.T, path string)
	}{
		"a WebSocket": {lab.WebSocket, fv1.ExecutorTypePoolmgr, func(t *testing.T, path string) {
			socket, response, err := websocket.DefaultDialer.DialContext(t.Context(), "ws"+strings.TrimPrefix(lab.RouterURL(path), "http"), nil)
			require.NoError(t, err)
			defer func() { _, _ = socket.Close(), response.Body.Close() }()
			time.Sleep(callSeconds * time.Second) // The silence is what is tested.
			require.NoError(t, socket.WriteMessage(websocket.TextMessage, []byte("still there")))
			_, message, err := socket.ReadMessage()
			require.NoError(t, err)
			assert.Equal(t, "still there", string(message))
		}},
		"a stream": {lab.Stream, fv1.ExecutorTypePoolmgr, func(t *testing.T, path string) {
			assert.Equal(t, callSeconds, strings.Count(lab.Get(t, fmt.Sprint(path, "?every=1s&lines=", callSeconds)).Body, "line"))
		}},
		"a newdeploy call": {lab.Sleep, fv1.ExecutorTypeNewdeploy, func(t *testing.T, path string) {
			require.NoError(t, lab.Answers(fmt.Sprint(path, "?for=", callSeconds, "s"), http.StatusOK, "slept"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			function := ns.For(t).DeployCold(lab.Function{Code: long.code, Executor: long.executor, Edit: func(f *fv1.Function) { f.Spec.IdleTimeout = new(idleSeconds) }})

			long.call(t, function.Path)

			pods := podsOfFunction(t, ns, function)
			require.Len(t, pods, 1)
			requirePodsStay(t, ns, "functionName="+function.Name, pods)
			waitPodsOfFunction(t, ns.For(t), function, 0)
		})
	}
}

func TestExecutorRetainsPodsButNotThoseThatHaveHadTheirOnlyCall(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	once := ns.Serve(lab.Function{Edit: func(f *fv1.Function) { f.Spec.IdleTimeout, f.Spec.RetainPods, f.Spec.OnceOnly = new(5), 1, true }})
	retained := ns.Serve(lab.Function{Code: lab.Hold, Edit: func(f *fv1.Function) { f.Spec.IdleTimeout, f.Spec.RetainPods = new(5), 1 }})
	release := routing.HoldCalls(t, ns, retained, 2)
	busy := podsOfFunction(t, ns, retained)
	require.Len(t, busy, 2)

	release()

	waitPodsOfFunction(t, ns, once, 0)
	waitPodsOfFunction(t, ns, retained, 1)
	requirePodsStay(t, ns, "functionName", podsOfFunction(t, ns, retained))
	assert.Contains(t, busy, lab.Get(t, retained.Path).Body)
	ns.Kubectl("delete", "function", retained.Name)
	waitPodsOfFunction(t, ns, retained, 0)
}

func TestExecutorLoadsManyFunctionsIntoOneContainer(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	environment := ns.Environment("", func(e *fv1.Environment) {
		e.Spec.Poolsize, e.Spec.AllowedFunctionsPerContainer = 3, fv1.AllowedFunctionsPerContainerInfinite
	})
	ns.WaitPools(1)
	pool := lab.Snapshot(t, ns.Name, "managed=true")

	first, second := ns.Serve(lab.Function{Code: "first", Environment: environment.Name}), ns.Serve(lab.Function{Code: "second", Environment: environment.Name})
	require.NoError(t, lab.Answers(first.Path, http.StatusOK, "first"))
	ns.SetCode(first.Name, "changed")
	lab.WaitServed(t, first.Path, "changed")
	ns.Kubectl("delete", "function", first.Name)

	requirePodsStay(t, ns, "executorType", pool)
	reply := lab.Get(t, second.Path)
	assert.Equal(t, "second", reply.Body)
	assert.Contains(t, pool, reply.Header.Get(echo.PodHeader))
}

func TestExecutorShowsAColdStartInTheTraceAndTheMetrics(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	function := ns.DeployCold(lab.Function{Code: lab.Slow(300*time.Millisecond, "loaded")})
	random := make([]byte, 24)
	_, _ = rand.Read(random)
	random[0] |= 0x10 // Jaeger drops leading zeros.
	id := hex.EncodeToString(random[:16])
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, lab.RouterURL(function.Path), nil)
	require.NoError(t, err)
	request.Header.Set("Traceparent", "00-"+id+"-"+hex.EncodeToString(random[16:])+"-01")

	reply, err := lab.Do(request)

	require.NoError(t, err)
	require.Equal(t, "loaded", reply.Body)
	steps := []string{"wait for pool pod", "claim pod", "load function"}
	trace := lab.WaitTrace(t, id, append(steps, "cold start")...)
	coldStart := spansNamed(trace, "cold start")[0]
	assert.Equal(t, []string{ns.Name, function.Name}, []string{coldStart.Tags["tenant"], coldStart.Tags["function-name"]})
	assert.Contains(t, podsOfFunction(t, ns, function), coldStart.Tags["pod"])
	for _, step := range steps {
		assert.Equal(t, coldStart.ID, spansNamed(trace, step)[0].ParentID, step)
	}
	assert.GreaterOrEqual(t, spansNamed(trace, "load function")[0].Duration, 300*time.Millisecond)
	lab.Eventually(t, "the cold start to be below the router's span", func() error {
		trace, err := lab.FetchTrace(id)
		if err == nil && !slices.ContainsFunc(trace.Spans, func(s lab.Span) bool { return s.ID == coldStart.ParentID && s.Name == "fission-router" }) {
			return fmt.Errorf("its parent is not among %q", trace.Names())
		}
		return err
	})

	series := fmt.Sprintf(`{job="executor",function_namespace=%q,function_name=%q}`, ns.Name, function.Name)
	lab.WaitQuery(t, "fission_function_cold_starts_total"+series+" == 1")
	ns.SetCode(function.Name, lab.Broken)
	lab.WaitStatus(t, function.Path, http.StatusInternalServerError)
	lab.WaitQuery(t, "fission_function_cold_start_errors_total"+series+" > 0")
	lab.WaitQuery(t, "fission_function_running_seconds_count"+series+" == 1")
}

func TestExecutorsPodsAreFoundByFissionsCommands(t *testing.T) {
	lab.Parallel(t)
	c := cli.New(t, lab.Managed(t))
	environment := c.CreateEnvironment(1)
	for _, executor := range []fv1.ExecutorType{fv1.ExecutorTypePoolmgr, fv1.ExecutorTypeNewdeploy, fv1.ExecutorTypeContainer} {
		function := c.Serve(lab.Function{Code: lab.Record, Executor: executor, Environment: environment})
		pod := lab.Pods(t, c.Name, "functionName="+function.Name)[0].Name

		assert.Contains(t, c.Run("function", "test", "--name", function.Name, "--method", "POST", "--body", "for the log"), "recorded")
		c.WaitOutput("for the log", "function", "log", "--name", function.Name)
		assert.Regexp(t, pod+`.* `+string(executor), c.Run("function", "pods", "--name", function.Name))
		if executor != fv1.ExecutorTypeContainer {
			assert.Contains(t, c.Run("environment", "pods", "--name", environment, "--executortype", string(executor)), pod)
		}
	}
	c.WaitPools(1)
	assert.Contains(t, c.Run("environment", "pods", "--name", environment), lab.Pods(t, c.Name, "managed=true")[0].Name)
}
