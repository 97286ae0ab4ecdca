package routerbridge

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/settings"
)

// limitedServer answers "ok". At /held it first waits for release, and says so on arrived.
type limitedServer struct {
	*Server
	address string
	arrived chan struct{}
	release func()
}

func newLimitedServer(t *testing.T, limits settings.Routes) limitedServer {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	arrived, released := make(chan struct{}, 10), make(chan struct{})
	server := NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/held" {
			arrived <- struct{}{}
			<-released
		}
		_, _ = io.WriteString(w, "ok")
	}), limits)
	go func() { assert.NoError(t, server.Serve(t.Context(), listener)) }()
	release := sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return limitedServer{server, listener.Addr().String(), arrived, release}
}

func (s limitedServer) get(t *testing.T, path string) <-chan reply {
	return send(t.Context(), http.MethodGet, "http://"+s.address+path, "")
}

// begin sends the start of a request. The server may close the connection meanwhile.
func (s limitedServer) begin(t *testing.T, start string) net.Conn {
	t.Helper()
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	require.NoError(t, connection.SetDeadline(time.Now().Add(patience)))
	_, _ = io.WriteString(connection, start)
	return connection
}

func isClosedByServer(connection net.Conn) bool {
	_, err := io.Copy(io.Discard, connection)
	timeout, isNetError := err.(net.Error) //nolint:errorlint // It comes straight from the connection.
	return !isNetError || !timeout.Timeout()
}

func requireAnswer(t *testing.T, connection net.Conn, rest string) {
	t.Helper()
	_, err := io.WriteString(connection, rest)
	require.NoError(t, err)
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
}

const unfinished = "GET / HTTP/1.1\r\nHost: h\r\nFiller: "

func TestOnlyAHeaderIsTimed(t *testing.T) {
	limits := settings.Default().Routes
	server := newLimitedServer(t, limits)
	held := server.get(t, "/held")
	<-server.arrived
	idle := server.begin(t, unfinished)
	requireAnswer(t, idle, "\r\n\r\n")
	late, silent := server.begin(t, unfinished), server.begin(t, "")

	limits.HeaderTimeout.Duration = time.Second
	server.SetLimits(limits)
	assert.True(t, isClosedByServer(late))
	assert.True(t, isClosedByServer(silent))
	requireAnswer(t, idle, unfinished+"\r\n\r\n")
	server.release()
	assert.Equal(t, "ok", (<-held).body)
}

func TestUnfinishedLargeHeadersShareOneAllowance(t *testing.T) {
	const senders, each = 100, 1_000_000
	server := newLimitedServer(t, settings.Default().Routes)
	small := server.begin(t, unfinished)
	var closed atomic.Int64
	for range senders {
		connection := server.begin(t, unfinished+strings.Repeat("x", each))
		go func() {
			if isClosedByServer(connection) {
				closed.Add(1)
			}
		}()
	}
	require.Eventually(t, func() bool { return (senders-closed.Load())*(each-freeHeaderBytes) <= sharedHeaderBytes }, patience, poll)
	requireAnswer(t, small, "\r\n\r\n")
	requireAnswer(t, server.begin(t, unfinished+strings.Repeat("x", each)), "\r\n\r\n")
}

func TestAtTheLimitOnConnectionsNoCallIsCut(t *testing.T) {
	limits := settings.Default().Routes
	limits.MaxConnections = 2
	server := newLimitedServer(t, limits)
	first := server.get(t, "/held")
	<-server.arrived
	silent := server.begin(t, "")
	second := server.get(t, "/held")
	<-server.arrived
	assert.True(t, isClosedByServer(silent), "it made room")

	refused := <-server.get(t, "/")
	assert.Equal(t, http.StatusServiceUnavailable, refused.status, refused.body)
	assert.Contains(t, refused.body, "routes.maxConnections")
	server.release()
	assert.Equal(t, "ok", (<-first).body)
	assert.Equal(t, "ok", (<-second).body)
}
