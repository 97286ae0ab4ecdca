package routerbridge

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/proxy"
	"nswatcher/internal/settings"
	"nswatcher/routerbridge/invoker"
	"nswatcher/routerbridge/routes"
)

const patience, poll = 30 * time.Second, 2 * time.Millisecond

// fakeInvoker runs a handler in place of each namespace's functions, or fails with the outcome that is set.
type fakeInvoker struct {
	handlers, failures sync.Map
	callsStatic        atomic.Bool
}

func (f *fakeInvoker) CanCallStatic(invoker.Route) bool { return f.callsStatic.Load() }

func (f *fakeInvoker) Invoke(w http.ResponseWriter, r *http.Request, route invoker.Route) invoker.Outcome {
	if route.Admit != nil {
		if refusal := route.Admit(); refusal != nil {
			if route.BeforeReply == nil || route.BeforeReply(invoker.Refused) {
				refusal.ServeHTTP(w, r)
			}
			return invoker.Refused
		}
	}
	outcome := invoker.Answered
	if failure, fails := f.failures.Load(route.Namespace); fails {
		outcome = failure.(invoker.Outcome)
	}
	handler, found := f.handlers.Load(route.Namespace)
	switch {
	case route.BeforeReply != nil && !route.BeforeReply(outcome):
	case outcome != invoker.Answered:
		w.WriteHeader(http.StatusInternalServerError)
	case found:
		handler.(http.HandlerFunc)(w, r)
	default:
		saying(route.Namespace)(w, r)
	}
	return outcome
}

type rig struct {
	*Bridge
	functions *fakeInvoker
	url       string
}

// newTable routes /a and /b to managed namespaces of those names, each of which has a function "fn".
func newTable(limits settings.Routes) *routes.Table {
	table := routes.NewTable(routes.Rules{Routes: limits}, func(string) {})
	for _, name := range []string{"a", "b"} {
		table.SetNamespace(name, routes.Namespace{State: routes.Managed})
		table.SetFunction(name, "fn", "1")
		table.SetTrigger(&fission.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "t"}, Spec: fission.HTTPTriggerSpec{
			Prefix: "/" + name, Methods: []string{"GET", "POST"}, Function: fission.FunctionReference{Type: fission.ByName, Name: "fn"},
		}})
	}
	return table
}

func newRig(t *testing.T, limits settings.Routes) rig {
	t.Helper()
	return rigBefore(t, limits, backend(t, saying("container")))
}

func rigBefore(t *testing.T, limits settings.Routes, containerAddress string) rig {
	t.Helper()
	functions := &fakeInvoker{}
	bridge := New(newTable(limits), functions, containerAddress)
	return rig{bridge, functions, "http://" + backend(t, bridge.ServeHTTP)}
}

func (r rig) serve(namespace string, handler http.HandlerFunc) {
	r.functions.handlers.Store(namespace, handler)
}

func (r rig) setTenant(namespace string, tenant settings.Tenant) {
	r.table.SetNamespace(namespace, routes.Namespace{State: routes.Managed, Tenant: tenant})
}

func (r rig) awaitHeld(t *testing.T, namespace string, count int) {
	t.Helper()
	require.Eventually(t, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.held[namespace] == count
	}, patience, poll)
}

func backend(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func saying(word string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, word+string(body))
	}
}

type reply struct {
	status int
	body   string
	header http.Header
	closes bool
}

// send returns at once. A failed call has status 0.
func send(ctx context.Context, method, url, body string, edits ...func(*http.Request)) <-chan reply {
	done := make(chan reply, 1)
	go func() {
		request, _ := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
		for _, edit := range edits {
			edit(request)
		}
		transport := &http.Transport{}
		defer transport.CloseIdleConnections()
		response, err := transport.RoundTrip(request)
		if err != nil {
			done <- reply{body: err.Error()}
			return
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		done <- reply{response.StatusCode, string(text), response.Header, response.Close}
	}()
	return done
}

func TestEachRequestGoesToItsNamespaceOrToTheFissionContainer(t *testing.T) {
	r := newRig(t, settings.Default().Routes)
	assert.Equal(t, "a with its body", (<-send(t.Context(), "POST", r.url+"/a", " with its body")).body)
	assert.Equal(t, "b", (<-send(t.Context(), "GET", r.url+"/fission-function/b/fn", "")).body)
	assert.Equal(t, "container", (<-send(t.Context(), "GET", r.url+"/c", "")).body)
	assert.Equal(t, http.StatusMethodNotAllowed, (<-send(t.Context(), "PUT", r.url+"/a", "")).status)
}

func TestWhenAStaticCallIsLeftToTheFissionContainer(t *testing.T) {
	limits := settings.Default().Routes
	limits.MaxCallsPerSecond = 1
	r := newRig(t, limits)
	r.table.SetNamespace("a", routes.Namespace{State: routes.Static})
	answerer := func(caller string) string {
		request, reply := httptest.NewRequest(http.MethodGet, "/a", nil), httptest.NewRecorder()
		request.RemoteAddr = caller + ":1234"
		r.ServeHTTP(reply, request)
		return reply.Body.String()
	}
	r.functions.callsStatic.Store(true)
	assert.Equal(t, "container", answerer("10.0.0.1"), "while the routes load")
	r.RoutesLoaded()
	for range 5 {
		assert.Equal(t, "a", answerer("10.0.0.1"))
	}
	assert.Empty(t, r.Calls(), "a static namespace is no tenant")
	assert.Equal(t, "container", answerer("127.0.0.6"), "behind Istio")
	r.functions.callsStatic.Store(false)
	assert.Equal(t, "container", answerer("10.0.0.1"), "with a custom build")
}

func TestTheFissionContainersOwnAnswersHaveAProxyStatus(t *testing.T) {
	r := rigBefore(t, settings.Default().Routes, backend(t, http.NotFound))
	r.table.SetNamespace("a", routes.Namespace{State: routes.Static})
	status := func(method, path string) string {
		return (<-send(t.Context(), method, r.url+path, "")).header.Get(proxy.StatusHeader)
	}
	assert.Empty(t, status("GET", "/c"), "until the routes are loaded, it may be a function's")
	r.RoutesLoaded()
	assert.Contains(t, status("GET", "/c"), "NoRoute")
	assert.Contains(t, status("PUT", "/b"), "WrongMethod")
	assert.Empty(t, status("GET", "/a"), "a function's own 404")
}

func TestEachFailureIsCountedByItsCause(t *testing.T) {
	r := newRig(t, settings.Default().Routes)
	for outcome, cause := range map[invoker.Outcome]string{
		invoker.Refused: "executor", invoker.Unreachable: "connection", invoker.CannotRun: "cold_start", invoker.Unanswered: "function",
	} {
		before := testutil.ToFloat64(failuresTotal.WithLabelValues(cause))
		r.functions.failures.Store("a", outcome)
		r.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/a", nil))
		assert.InDelta(t, before+1, testutil.ToFloat64(failuresTotal.WithLabelValues(cause)), 0, cause)
	}
}

func TestARequestIsNeverSentTwice(t *testing.T) {
	var calls atomic.Int64
	r := rigBefore(t, settings.Default().Routes, backend(t, func(http.ResponseWriter, *http.Request) {
		if calls.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	}))
	require.Equal(t, http.StatusOK, (<-send(t.Context(), "GET", r.url+"/c", "")).status)
	assert.Equal(t, http.StatusBadGateway, (<-send(t.Context(), "GET", r.url+"/c", "")).status)
	assert.EqualValues(t, 2, calls.Load())
}

// closedAtItsEnd acts as the server's request body does when the reply begins right after the last byte.
type closedAtItsEnd struct{ closed bool }

func (b *closedAtItsEnd) Read(p []byte) (int, error) {
	if b.closed {
		return 0, http.ErrBodyReadAfterClose
	}
	b.closed = true
	return copy(p, "!"), io.EOF
}

func TestABodyIsNotReadPastItsEnd(t *testing.T) {
	request, reply := httptest.NewRequestWithContext(t.Context(), "POST", "/c", &closedAtItsEnd{}), httptest.NewRecorder()
	request.ContentLength = 1
	newRig(t, settings.Default().Routes).ServeHTTP(reply, request)
	assert.Equal(t, "container!", reply.Body.String())
}

func dial(t *testing.T, url, request string) (net.Conn, *bufio.Reader, *http.Response) {
	t.Helper()
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(url, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	_, err = io.WriteString(connection, strings.ReplaceAll(request, "\n", "\r\n"))
	require.NoError(t, err)
	reader := bufio.NewReader(connection)
	response, err := http.ReadResponse(reader, nil)
	require.NoError(t, err)
	return connection, reader, response
}

func TestForwardingAddsOnlyTheCallersAddress(t *testing.T) {
	seen := make(chan *http.Request, 1)
	r := rigBefore(t, settings.Default().Routes, backend(t, func(w http.ResponseWriter, r *http.Request) {
		seen <- r
		w.Header()["Content-Type"] = nil
		_, _ = io.WriteString(w, "<html>")
	}))
	const path = "/c/x%2Fy/%c3%a9?b=1;c=%zz&a"
	for _, uri := range []string{path, "https://shop.example.com" + path} {
		_, _, response := dial(t, r.url, "GET "+uri+" HTTP/1.1\nHost: shop.example.com\nForwarded: for=a\nX-Forwarded-For: b\nX-Forwarded-For: c\nX-Forwarded-Host: d\nX-Forwarded-Proto: https\n\n")
		require.NoError(t, response.Body.Close())

		got := <-seen
		assert.Equal(t, uri, got.RequestURI)
		assert.Equal(t, "shop.example.com", got.Host)
		assert.Equal(t, http.Header{"Forwarded": {"for=a"}, "X-Forwarded-For": {"b, c, 127.0.0.1"}, "X-Forwarded-Host": {"d"}, "X-Forwarded-Proto": {"https"}}, got.Header)
		assert.NotContains(t, response.Header, "Content-Type")
	}
}

func TestDrainWaitsForAnUpgradedConnection(t *testing.T) {
	limits := settings.Default().Routes
	limits.DrainDelay.Duration = time.Second
	r := rigBefore(t, limits, backend(t, func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Upgrade") == "" {
			saying("container")(w, request)
			return
		}
		connection, _, _ := http.NewResponseController(w).Hijack()
		defer connection.Close()
		_, _ = io.WriteString(connection, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(connection, connection)
	}))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, url := NewServer(r, limits), "http://"+listener.Addr().String()
	go func() { assert.NoError(t, server.Serve(t.Context(), listener)) }()
	socket, reader, response := dial(t, url, "GET /c HTTP/1.1\nHost: h\nConnection: Upgrade\nUpgrade: websocket\n\n")
	defer response.Body.Close()

	drained := make(chan struct{})
	go func() {
		server.Drain(t.Context())
		close(drained)
	}()
	require.Eventually(t, server.draining.Load, patience, poll)
	late := <-send(t.Context(), "GET", url+"/c", "")
	assert.Equal(t, "container", late.body)
	assert.True(t, late.closes, "callers are told to connect anew")

	require.Eventually(t, func() bool { return (<-send(t.Context(), "GET", url+"/c", "")).status == 0 }, patience, 50*time.Millisecond)
	_, _ = io.WriteString(socket, "still here\n")
	line, _ := reader.ReadString('\n')
	assert.Equal(t, "still here\n", line)
	select {
	case <-drained:
		t.Fatal("drained with a connection open")
	default:
	}
	require.NoError(t, socket.Close())
	<-drained
}
