package invoker

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/internal/proxy/delivery"
	"nswatcher/routerbridge/executorclient"
	"nswatcher/routerbridge/fissionexecutor"
)

// rig is an invoker whose executor gives out one pod.
type rig struct {
	*Invoker
	url     string
	trigger *fission.HTTPTrigger
	pod     atomic.Pointer[httptest.Server]
	dials   atomic.Int64
	refusal atomic.Pointer[slots.Cause]
	// annotations are the Function's. Set them before the first call.
	annotations map[string]string
}

func newRig(t testing.TB, config Config, function http.HandlerFunc) *rig {
	t.Helper()
	r := &rig{trigger: &fission.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: "a"}, Spec: fission.HTTPTriggerSpec{Prefix: "/p"}}}
	r.trigger.Spec.Function = fission.FunctionReference{Type: fission.ByName, Name: "fn"}
	r.startPod(t, function)
	lender := httptest.NewServer(http.HandlerFunc(r.lend))
	t.Cleanup(lender.Close)
	executor := executorclient.New(func() ([]byte, error) { return nil, nil })
	executor.SetHolder(executorclient.Holder{Address: lender.Listener.Addr().String()})
	go executor.Run(t.Context())
	r.Invoker = New(Options{
		Config: config, Executor: executor,
		VerifyToken: func(context.Context, string) (bool, error) { return false, nil },
		Tracing:     Tracing{Tracer: sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.TraceIDRatioBased(0.1))).Tracer(""), Propagator: propagation.TraceContext{}},
		Function: func(namespace, name string) (*fission.Function, bool) {
			return &fission.Function{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: "uid", ResourceVersion: "7", Annotations: r.annotations},
				Spec:       fission.FunctionSpec{TimeoutSeconds: 2},
			}, true
		},
	})
	bridge := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.Invoke(w, request, Route{Namespace: "a", Trigger: r.trigger, Template: "/p/", Variables: map[string]string{"id": "5"}})
	}))
	t.Cleanup(bridge.Close)
	r.url = bridge.URL
	return r
}

// asStatic has the function's address come from a stand-in for Fission's executor, which answers with the status.
func (r *rig) asStatic(t testing.TB, status int) *rig {
	executor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, r.pod.Load().Listener.Addr().String())
	}))
	t.Cleanup(executor.Close)
	r.Executor, r.StaticNamespaces = nil, []string{"a"}
	r.FissionExecutor = fissionexecutor.New(ReadExecutorOptions(func(string) string { return "" }, executor.URL, r.Tracing))
	return r
}

// inBothKinds runs a test in a managed and in a static namespace.
func inBothKinds(t *testing.T, function http.HandlerFunc, test func(*testing.T, *rig)) {
	t.Run("managed", func(t *testing.T) { test(t, newRig(t, defaults(), function)) })
	t.Run("static", func(t *testing.T) { test(t, newRig(t, defaults(), function).asStatic(t, http.StatusOK)) })
}

// lend stands in for the executor. It gives each waiting call a slot of the current pod.
func (r *rig) lend(w http.ResponseWriter, _ *http.Request) {
	conn, buffered, _ := http.NewResponseController(w).Hijack()
	stream := slots.NewStream[slots.FromRouter, slots.FromExecutor](conn, buffered)
	defer stream.Close()
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n")
	for {
		message, err := stream.Receive()
		reply := slots.FromExecutor{Current: true}
		for _, report := range message.Reports {
			command := slots.Command{Function: report.Function, Action: slots.Lend, Address: r.pod.Load().Listener.Addr().String(), Count: len(report.Waiting)}
			if command.Pod = types.UID(command.Address); command.Count == 0 {
				continue
			}
			if cause := r.refusal.Load(); cause != nil {
				command.Action, command.Through, command.Cause = slots.Refuse, math.MaxInt64, cause
			}
			reply.Commands = append(reply.Commands, command)
		}
		if err != nil || stream.Send(reply) != nil {
			return
		}
	}
}

func (r *rig) startPod(t testing.TB, function http.HandlerFunc) {
	pod := httptest.NewUnstartedServer(function)
	pod.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			r.dials.Add(1)
		}
	}
	pod.Start()
	t.Cleanup(pod.Close)
	r.pod.Store(pod)
}

var keptAlive = map[string]string{keepAliveAnnotation: "true"}

func defaults() Config { return ReadConfig(func(string) string { return "" }, AuthenticationOff) }

func echoBody(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }

func (r *rig) send(t testing.TB, method, body string, header http.Header) (status int, reply string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, r.url+"/p/x?a=1;b", strings.NewReader(body))
	require.NoError(t, err)
	if header != nil {
		request.Header = header
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(content)
}

func TestACallerCannotForgeOrRemoveFissionsHeaders(t *testing.T) {
	seen := make(chan *http.Request, 1)
	r := newRig(t, defaults(), func(_ http.ResponseWriter, r *http.Request) { seen <- r })
	const trace = "0af7651916cd43dd8448eb211c80319c"
	r.send(t, http.MethodGet, "", http.Header{
		"X-Fission-Function-Name": {"forged"}, "X-Fission-Params-Id": {"forged"}, "Connection": {"X-Fission-Function-Namespace"},
		"X-Forwarded-For": {"b"}, "Traceparent": {"00-" + trace + "-b7ad6b7169203331-01"},
	})
	got := <-seen
	assert.Equal(t, "/x?a=1;b", got.RequestURI)
	assert.Contains(t, got.Header.Get("Traceparent"), trace)
	assert.Subset(t, got.Header, http.Header{
		"X-Fission-Function-Name": {"fn"}, "X-Fission-Function-Namespace": {"a"}, "X-Fission-Function-Uid": {"uid"}, "X-Fission-Function-Resourceversion": {"7"},
		"X-Fission-Params-Id": {"5"}, "X-Fission-Full-Url": {"/p/x?a=1;b"}, "X-Forwarded-For": {"b, 127.0.0.1"},
	})
}

func TestARequestThatReachedTheFunctionIsNotSentAgain(t *testing.T) {
	var calls atomic.Int64
	r := newRig(t, defaults(), func(http.ResponseWriter, *http.Request) {
		if calls.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	})
	r.annotations = keptAlive
	r.send(t, http.MethodGet, "", nil)
	status, reply := r.send(t, http.MethodGet, "", nil)
	assert.Equal(t, "500 error sending request to function", fmt.Sprint(status, " ", reply))
	assert.EqualValues(t, 2, calls.Load())
}

func TestARequestWithItsBodyGoesToTheNextPodIfTheFirstIsGone(t *testing.T) {
	r := newRig(t, defaults(), echoBody)
	r.annotations = keptAlive
	r.send(t, http.MethodPost, "first", nil)
	old := r.pod.Load()
	r.startPod(t, echoBody)
	old.Close()
	// A request that crosses the closing of a busy connection cannot be repeated.
	require.Eventually(t, func() bool {
		r.mu.RLock()
		defer r.mu.RUnlock()
		connections := &r.functions[types.NamespacedName{Namespace: "a", Name: "fn"}].connections
		connections.mu.Lock()
		defer connections.mu.Unlock()
		p := connections.peers[old.Listener.Addr().String()]
		return p == nil || (len(p.idle) == 1 && p.idle[0].Err() != nil)
	}, 30*time.Second, time.Millisecond)
	_, reply := r.send(t, http.MethodPost, "second", nil)
	assert.Equal(t, "second", reply)
}

func TestBusyConnectionsAreReusedWithTheAnnotation(t *testing.T) {
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost} {
		r := newRig(t, defaults(), echoBody)
		r.annotations = keptAlive
		for range 200 {
			r.send(t, method, strings.TrimPrefix(method, http.MethodHead), nil)
		}
		assert.Less(t, r.dials.Load(), int64(100), method)
	}
}

func TestALongIdleConnectionIsNotReused(t *testing.T) {
	r := newRig(t, defaults(), echoBody)
	var pool connections
	address := peerAddress{hostPort: r.pod.Load().Listener.Addr().String()}
	first, err := pool.get(t.Context(), address, time.Minute, 0)
	require.NoError(t, err)
	first.finish(true)
	first.idleSince = time.Now().Add(-time.Second)
	next, err := pool.get(t.Context(), address, time.Minute, 0)
	require.NoError(t, err)
	assert.NotSame(t, first, next)
}

func TestAnUnreadBodyNeverReachesTheNextCaller(t *testing.T) {
	// This server reads only headers, and answers each with its first line for as long as the connection lasts.
	r := newRig(t, defaults(), func(w http.ResponseWriter, r *http.Request) {
		assert.True(t, r.Close, "the request says Connection: close")
		conn, stream, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer conn.Close()
		lines := textproto.NewReader(stream.Reader)
		for first := r.Method; err == nil; _, err = lines.ReadMIMEHeader() {
			_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(first), first)
			first, _ = lines.ReadLine()
		}
	})
	for range 10 {
		r.send(t, http.MethodPost, "secret", nil)
		_, reply := r.send(t, http.MethodGet, "", nil)
		assert.Equal(t, http.MethodGet, reply)
	}
	assert.EqualValues(t, 20, r.dials.Load())
}

func TestTheOutcomeSaysHowFarACallGot(t *testing.T) {
	config := defaults()
	config.maxTries = 1
	r := newRig(t, config, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set(delivery.ResultHeader, "forged")
		w.WriteHeader(http.StatusInternalServerError)
	})
	invoke := func(method string) Outcome {
		reply, heard := httptest.NewRecorder(), Outcome(-1)
		outcome := r.Invoke(reply, httptest.NewRequest(method, "/p", nil), Route{Namespace: "a", Trigger: r.trigger, BeforeReply: func(o Outcome) bool {
			heard = o
			return o >= Unanswered
		}})
		assert.Equal(t, outcome, heard)
		assert.Empty(t, reply.Header().Get(delivery.ResultHeader))
		assert.Equal(t, outcome >= Unanswered, reply.Code == http.StatusInternalServerError, "a call that is held gets no reply")
		return outcome
	}
	assert.Equal(t, Answered, invoke(http.MethodGet))
	assert.Equal(t, Unanswered, invoke(http.MethodPut))
	r.pod.Load().Close()
	assert.Equal(t, Unreachable, invoke(http.MethodGet))
	r.Function = func(string, string) (*fission.Function, bool) { return nil, false }
	r.trigger.Spec.Function.Name = "missing"
	assert.Equal(t, CannotRun, invoke(http.MethodGet))
}

func TestACallThatIsCutOffIsNeverASuccess(t *testing.T) {
	r := newRig(t, defaults(), func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	for _, request := range []string{"GET /p HTTP/1.1\r\nHost: h\r\n\r\n", "POST /p HTTP/1.1\r\nHost: h\r\nContent-Length: 10\r\n\r\nhalf"} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
		require.NoError(t, err)
		defer conn.Close()
		_, _ = io.WriteString(conn, request)
		require.NoError(t, conn.(*net.TCPConn).CloseWrite())
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		defer response.Body.Close()
		assert.Equal(t, 499, response.StatusCode)
	}
}

func TestTokens(t *testing.T) {
	sign := func(method jwt.SigningMethod, key any, expiresIn time.Duration) string {
		token, err := jwt.NewWithClaims(method, jwt.RegisteredClaims{ExpiresAt: jwt.NewNumericDate(time.Now().Add(expiresIn))}).SignedString(key)
		require.NoError(t, err)
		return "Bearer " + token
	}
	valid := sign(jwt.SigningMethodHS256, []byte("key"), time.Hour)
	for _, c := range []struct {
		name           string
		authentication Authentication
		key, header    string
		status         int
	}{
		{"valid", AuthenticationOn, "key", valid, 200},
		{"missing", AuthenticationOn, "key", "", 401},
		{"malformed", AuthenticationOn, "key", "Bearer x", 401},
		{"expired", AuthenticationOn, "key", sign(jwt.SigningMethodHS256, []byte("key"), -time.Hour), 401},
		{"wrongly signed", AuthenticationOn, "other", valid, 401},
		{"unsigned", AuthenticationOn, "key", sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, time.Hour), 401},
		{"no key", AuthenticationOn, "", sign(jwt.SigningMethodHS256, []byte{}, time.Hour), 503},
		{"a key and no configuration", AuthenticationUnknown, "key", valid, 503},
		{"neither key nor configuration", AuthenticationUnknown, "", "", 200},
		{"off", AuthenticationOff, "key", "", 200},
	} {
		env := map[string]string{"JWT_SIGNING_KEY": c.key}
		r := newRig(t, ReadConfig(func(name string) string { return env[name] }, c.authentication), echoBody)
		status, _ := r.send(t, http.MethodGet, "", http.Header{"Authorization": {c.header}})
		assert.Equal(t, c.status, status, c.name)
		assert.Equal(t, status == 200, r.dials.Load() > 0, c.name)
	}
}

func TestARefusedCallNamesTheReasonAndHidesTheFunctionsError(t *testing.T) {
	r := newRig(t, defaults(), echoBody)
	r.refusal.Store(&slots.Cause{Reason: "FunctionNotLoaded", Message: "the password is wrong"})
	status, reply := r.send(t, http.MethodGet, "", nil)
	assert.Equal(t, http.StatusInternalServerError, status)
	assert.Contains(t, reply, "FunctionNotLoaded")
	assert.NotContains(t, reply, "password")
}

func TestWeightsDecideTheShareOfCalls(t *testing.T) {
	route := Route{Trigger: &fission.HTTPTrigger{}}
	route.Trigger.Spec.Function = fission.FunctionReference{Type: fission.ByWeights, Weights: map[string]int{"none": 0, "few": 20, "many": 80}}
	picks := map[string]int{}
	for range 10000 {
		picks[pickFunction(route)]++
	}
	assert.Zero(t, picks["none"])
	assert.InDelta(t, 2000, picks["few"], 300)
}

func TestTheSeriesOfADeletedTriggerGoAway(t *testing.T) {
	r := newRig(t, defaults(), echoBody)
	r.Invoke(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/p/x", nil), Route{Namespace: "a", Trigger: r.trigger, Template: "/p/"})
	series := func() int {
		count, err := testutil.GatherAndCount(r.Metrics())
		require.NoError(t, err)
		return count
	}
	assert.Equal(t, 5, series())
	r.TriggerRemoved(r.trigger, []*fission.HTTPTrigger{{Spec: fission.HTTPTriggerSpec{Prefix: "/p", Method: http.MethodPut}}})
	assert.Equal(t, 5, series(), "another trigger has the same path")
	r.TriggerRemoved(r.trigger, []*fission.HTTPTrigger{{Spec: fission.HTTPTriggerSpec{RelativeURL: "/p/"}}})
	assert.Equal(t, 3, series(), "another trigger's requests are counted as /p/ too")
	r.TriggerRemoved(r.trigger, nil)
	assert.Zero(t, series())
}
