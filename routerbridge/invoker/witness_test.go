package invoker

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fetcher stands for the fetcher of every pod, because all of them have the loopback address.
var fetcher *httptest.Server

func TestMain(m *testing.M) {
	fetcher = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusMethodNotAllowed) }))
	defer fetcher.Close()
	_, fetcherPort, _ = net.SplitHostPort(fetcher.Listener.Addr().String())
	m.Run()
}

func TestOnlyAConnectionThatTheExecutorVouchedForConfirmsAnAddress(t *testing.T) {
	var ws witnesses
	address := fetcher.Listener.Addr().String()
	confirmsAfresh := func() bool {
		w := ws.of(address)
		w.mu.Lock()
		w.answered = time.Time{}
		w.mu.Unlock()
		return ws.confirm(t.Context(), address, false)
	}
	assert.False(t, confirmsAfresh())

	call, end := context.WithCancel(t.Context())
	require.True(t, ws.confirm(call, address, true))
	end()
	for range 3 {
		assert.True(t, confirmsAfresh())
	}

	// The server still listens, as another pod would that has been given the address.
	require.Eventually(t, func() bool {
		fetcher.CloseClientConnections()
		return !confirmsAfresh()
	}, 30*time.Second, time.Millisecond)
	assert.False(t, confirmsAfresh())
}
