package routerbridge

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/settings"
	"nswatcher/routerbridge/routes"
)

func TestACallThatIsCutOffIsNeverASuccess(t *testing.T) {
	hangs := backend(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	bridge := backend(t, New(newTable(settings.Default().Routes), nil, hangs).ServeHTTP)
	for _, request := range []string{"GET /c HTTP/1.1\r\nHost: h\r\n\r\n", "POST /c HTTP/1.1\r\nHost: h\r\nContent-Length: 10\r\n\r\nhalf"} {
		conn, err := net.Dial("tcp", bridge)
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

func TestAStaticRequestWaitsForTheContainerUnlessThePodIsEnding(t *testing.T) {
	dead := httptest.NewServer(nil)
	dead.Close()
	bridge := New(newTable(settings.Default().Routes), nil, dead.Listener.Addr().String())
	r := rig{Bridge: bridge, url: "http://" + backend(t, bridge.ServeHTTP)}

	held := send(t.Context(), "POST", r.url+"/c", " with its body")
	r.awaitHeld(t, containerQueue, 1)
	restarted := httptest.NewUnstartedServer(saying("container"))
	listener, err := net.Listen("tcp", bridge.container.address)
	require.NoError(t, err)
	require.NoError(t, restarted.Listener.Close())
	restarted.Listener = listener
	restarted.Config.SetKeepAlivesEnabled(false)
	restarted.Start()
	assert.Equal(t, "container with its body", (<-held).body)

	restarted.Close()
	held = send(t.Context(), "POST", r.url+"/c", "")
	r.awaitHeld(t, containerQueue, 1)
	bridge.StopWaitingForContainer()
	assert.Equal(t, reply{body: "EOF"}, <-held, "a sender would take any status as final")
}

func TestThePortStaysOpenAfterTheContainersPreStop(t *testing.T) {
	limits := settings.Default().Routes
	limits.DrainDelay.Duration = 0
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := NewServer(newRig(t, limits), limits)
	go func() { assert.NoError(t, server.Serve(t.Context(), listener)) }()
	server.Quiesce(t.Context())
	assert.Equal(t, "container", (<-send(t.Context(), "GET", "http://"+listener.Addr().String()+"/c", "")).body)
}

func TestOnlyTheContainersOwnVerdictsOnATokenCount(t *testing.T) {
	verify := TokenVerifier(backend(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, routes.VersionPath, r.URL.Path)
		status, _ := strconv.Atoi(r.Header.Get("Authorization"))
		w.Header().Set("Location", "/")
		w.WriteHeader(status)
	}))
	for status, want := range map[string][2]bool{"200": {true, true}, "401": {false, true}, "404": {}, "302": {}} {
		isValid, err := verify(t.Context(), status)
		assert.Equal(t, want, [2]bool{isValid, err == nil}, status)
	}
}
