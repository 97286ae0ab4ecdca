package routerbridge

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/settings"
)

const patience, poll = 30 * time.Second, 2 * time.Millisecond

// fakeShards serves the namespaces that have an address.
type fakeShards struct {
	addresses sync.Map
	inUse     atomic.Int64
}

func (f *fakeShards) Serving(namespace string, _ Revision) (Shard, bool) {
	address, ok := f.addresses.Load(namespace)
	if !ok {
		return Shard{}, false
	}
	f.inUse.Add(1)
	return Shard{Address: address.(string), Release: func() { f.inUse.Add(-1) }}, true
}

func (f *fakeShards) Await(ctx context.Context, namespace string, revision Revision) (Shard, error) {
	for ctx.Err() == nil {
		if shard, ok := f.Serving(namespace, revision); ok {
			return shard, nil
		}
		time.Sleep(poll)
	}
	return Shard{}, errors.New("it is stuck")
}

type rig struct {
	*Bridge
	shards *fakeShards
	url    string
}

// newRig routes /a and /b to namespaces of those names, whose shards do not run yet.
func newRig(t *testing.T, limits settings.Routes) rig {
	t.Helper()
	table := newTable(Rules{Routes: limits}, "a", "b")
	for _, name := range []string{"a", "b"} {
		table.SetTrigger(newTrigger(name, "t", 1, spec{Prefix: "/" + name, Methods: []string{"GET", "POST"}}))
	}
	shards := &fakeShards{}
	bridge := New(table, shards, backend(t, saying("host")))
	t.Cleanup(func() { assert.Zero(t, shards.inUse.Load(), "every shard is released") })
	return rig{bridge, shards, "http://" + backend(t, bridge.ServeHTTP)}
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
func send(ctx context.Context, method, url, body string) <-chan reply {
	done := make(chan reply, 1)
	go func() {
		request, _ := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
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

func TestHoldingIsBoundedForEachNamespace(t *testing.T) {
	limits := settings.Default().Routes
	limits.MaxHeld, limits.HoldTimeout.Duration = 2, patience
	r := newRig(t, limits)
	r.shards.addresses.Store("b", backend(t, saying("b")))

	impatient, leave := context.WithCancel(t.Context())
	defer leave()
	send(impatient, "GET", r.url+"/a", "")
	held := send(t.Context(), "POST", r.url+"/a", " with its body")
	r.awaitHeld(t, "a", 2)

	refused := <-send(t.Context(), "GET", r.url+"/a", "")
	assert.Equal(t, http.StatusServiceUnavailable, refused.status)
	assert.Equal(t, "1", refused.header.Get("Retry-After"))
	assert.Contains(t, refused.body, "2 requests are already waiting")
	assert.Equal(t, "b", (<-send(t.Context(), "GET", r.url+"/b", "")).body)
	assert.Equal(t, "host", (<-send(t.Context(), "GET", r.url+"/c", "")).body)
	assert.Equal(t, http.StatusMethodNotAllowed, (<-send(t.Context(), "PUT", r.url+"/a", "")).status)

	leave()
	r.awaitHeld(t, "a", 1)
	r.shards.addresses.Store("a", backend(t, saying("a")))
	assert.Equal(t, "a with its body", (<-held).body)
}

func TestAHoldThatRunsOutNamesTheCause(t *testing.T) {
	limits := settings.Default().Routes
	limits.HoldTimeout.Duration = 200 * time.Millisecond
	got := <-send(t.Context(), "GET", newRig(t, limits).url+"/a", "")
	assert.Equal(t, http.StatusServiceUnavailable, got.status)
	assert.Contains(t, got.body, "it is stuck")
}

func TestARequestWaitsForADeadShardsSuccessor(t *testing.T) {
	r := newRig(t, settings.Default().Routes)
	dead := httptest.NewServer(nil)
	successor := backend(t, saying("a"))
	dead.Close()
	r.shards.addresses.Store("a", dead.Listener.Addr().String())

	held := send(t.Context(), "POST", r.url+"/a", " with its body")
	r.awaitHeld(t, "a", 1)
	r.shards.addresses.Store("a", successor)
	assert.Equal(t, "a with its body", (<-held).body)
}

func TestARequestIsNeverSentTwice(t *testing.T) {
	r := newRig(t, settings.Default().Routes)
	var calls atomic.Int64
	r.shards.addresses.Store("a", backend(t, func(http.ResponseWriter, *http.Request) {
		if calls.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	}))
	require.Equal(t, http.StatusOK, (<-send(t.Context(), "GET", r.url+"/a", "")).status)
	assert.Equal(t, http.StatusBadGateway, (<-send(t.Context(), "GET", r.url+"/a", "")).status)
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
	assert.Equal(t, "host!", reply.Body.String())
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
	r := newRig(t, settings.Default().Routes)
	seen := make(chan *http.Request, 1)
	r.shards.addresses.Store("a", backend(t, func(w http.ResponseWriter, r *http.Request) {
		seen <- r
		w.Header()["Content-Type"] = nil
		_, _ = io.WriteString(w, "<html>")
	}))
	const path = "/a/x%2Fy/%c3%a9?b=1;c=%zz&a"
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
	r := newRig(t, limits)
	r.shards.addresses.Store("a", backend(t, func(w http.ResponseWriter, _ *http.Request) {
		connection, _, _ := http.NewResponseController(w).Hijack()
		defer connection.Close()
		_, _ = io.WriteString(connection, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(connection, connection)
	}))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, url := NewServer(r, limits), "http://"+listener.Addr().String()
	go func() { assert.NoError(t, server.Serve(t.Context(), listener)) }()
	socket, reader, response := dial(t, url, "GET /a HTTP/1.1\nHost: h\nConnection: Upgrade\nUpgrade: websocket\n\n")
	defer response.Body.Close()

	drained := make(chan struct{})
	go func() {
		server.Drain(t.Context())
		close(drained)
	}()
	require.Eventually(t, server.draining.Load, patience, poll)
	late := <-send(t.Context(), "GET", url+"/c", "")
	assert.Equal(t, "host", late.body)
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
