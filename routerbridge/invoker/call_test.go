package invoker

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/api/slots"
)

func TestEachSpellingOfAWebSocketHandshakeIsPassedOn(t *testing.T) {
	r := newRig(t, defaults(), func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\nhello", r.Header.Get("Upgrade"))
			_ = conn.Close()
		}
	})
	for _, header := range []http.Header{
		{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}},
		{"Connection": {"keep-alive, Upgrade"}, "Upgrade": {"websocket"}},
		{"Connection": {"upgrade"}, "Upgrade": {"WebSocket"}},
		{"Connection": {"keep-alive", "UPGRADE"}, "Upgrade": {"websocket"}},
	} {
		status, reply := r.send(t, http.MethodGet, "", header)
		assert.Equal(t, "101 hello", fmt.Sprint(status, " ", reply), header)
	}
}

func TestAFunctionMayReplyBeforeItHasTheBody(t *testing.T) {
	r := newRig(t, defaults(), func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		assert.NoError(t, controller.EnableFullDuplex())
		_, _ = io.WriteString(w, "go on:")
		assert.NoError(t, controller.Flush())
		echoBody(w, r)
	})
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	_, _ = io.WriteString(conn, "POST /p HTTP/1.1\r\nHost: h\r\nContent-Length: 8\r\n\r\nhalf")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	_, _ = io.WriteString(conn, "rest")
	reply, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, "go on:halfrest", string(reply))
}

func TestAnUnreadBodyLeavesTheCallersConnectionUsable(t *testing.T) {
	r := newRig(t, defaults(), echoBody)
	r.refusal.Store(&slots.Cause{})
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	require.NoError(t, err)
	defer conn.Close()
	replies := bufio.NewReader(conn)
	for range 20 {
		_, _ = io.WriteString(conn, "POST /p HTTP/1.1\r\nHost: h\r\nContent-Length: 4\r\n\r\nbody")
		response, err := http.ReadResponse(replies, nil)
		require.NoError(t, err)
		require.Equal(t, http.StatusInternalServerError, response.StatusCode)
		require.NoError(t, response.Body.Close())
	}
}

func TestAFunctionThatExceedsItsTimeoutAnswers504(t *testing.T) {
	r := newRig(t, defaults(), func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	status, _ := r.send(t, http.MethodGet, "", nil)
	assert.Equal(t, http.StatusGatewayTimeout, status)
}
