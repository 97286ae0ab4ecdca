package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func specialize(t *testing.T, env *environment, code string) *httptest.ResponseRecorder {
	file, reply := filepath.Join(t.TempDir(), "code"), httptest.NewRecorder()
	require.NoError(t, os.WriteFile(file, []byte(code), 0o600))
	env.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/v2/specialize", strings.NewReader(fmt.Sprintf(`{"filepath":%q}`, file))))
	return reply
}

func TestBrokenCodeDoesNotLoad(t *testing.T) {
	var env environment
	reply := specialize(t, &env, "!broken")
	assert.Equal(t, http.StatusInternalServerError, reply.Code)
	assert.Contains(t, reply.Body.String(), "SyntaxError")
	assert.Nil(t, env.function.Load())
}

func TestSlowCodeLoadsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var env environment
		began, reply := time.Now(), httptest.NewRecorder()
		require.Equal(t, http.StatusOK, specialize(t, &env, "!slow 1m late text").Code)
		assert.Equal(t, time.Minute, time.Since(began))
		env.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
		assert.Equal(t, "late text", reply.Body.String())
	})
}

func TestExitEndsTheProcess(t *testing.T) {
	if os.Getenv("AS_FUNCTION") != "" {
		behaviour("!exit")(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/?exit", nil))
		return
	}
	function := exec.Command(os.Args[0], "-test.run="+t.Name())
	function.Env = []string{"AS_FUNCTION=1"}
	assert.EqualError(t, function.Run(), "exit status 1")
}

// converse sends each text on one connection, and reads the start of a reply after it.
func converse(t *testing.T, code string) (net.Conn, func(text string) *http.Response) {
	server := httptest.NewServer(behaviour(code))
	t.Cleanup(server.Close)
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	replies := bufio.NewReader(conn)
	return conn, func(text string) *http.Response {
		_, err := io.WriteString(conn, text)
		require.NoError(t, err)
		reply, err := http.ReadResponse(replies, nil)
		require.NoError(t, err)
		return reply
	}
}

func bodyOf(t *testing.T, reply *http.Response) string {
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return string(body)
}

const postHeader = "POST /first HTTP/1.1\r\nHost: pod\r\nContent-Length: 6\r\n\r\n"

func TestMirrorRepliesBeforeTheBodyIsSent(t *testing.T) {
	conn, send := converse(t, "!mirror") //nolint:bodyclose // It returns no reply.
	reply := send(postHeader)            //nolint:bodyclose // bodyOf closes it.
	_, err := io.WriteString(conn, "secret")
	require.NoError(t, err)
	assert.Equal(t, "secret", bodyOf(t, reply))
}

func TestUnreadHandsABodyToTheNextRequest(t *testing.T) {
	_, send := converse(t, "!unread")                                                                  //nolint:bodyclose // It returns no reply.
	assert.Equal(t, "POST /first", bodyOf(t, send(postHeader+"secret")))                               //nolint:bodyclose // bodyOf closes it.
	assert.Equal(t, "secretGET /second", bodyOf(t, send("GET /second HTTP/1.1\r\nHost: pod\r\n\r\n"))) //nolint:bodyclose // bodyOf closes it.
}
