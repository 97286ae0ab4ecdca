package invoker

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/internal/proxy"
)

func TestEachSpellingOfAWebSocketHandshakeIsPassedOn(t *testing.T) {
	inBothKinds(t, func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\nhello", r.Header.Get("Upgrade"))
			_ = conn.Close()
		}
	}, func(t *testing.T, r *rig) {
		for _, header := range []http.Header{
			{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}},
			{"Connection": {"keep-alive, Upgrade"}, "Upgrade": {"websocket"}},
			{"Connection": {"upgrade"}, "Upgrade": {"WebSocket"}},
			{"Connection": {"keep-alive", "UPGRADE"}, "Upgrade": {"websocket"}},
		} {
			status, reply := r.send(t, http.MethodGet, "", header)
			assert.Equal(t, "101 hello", fmt.Sprint(status, " ", reply), header)
		}
	})
}

func TestAFunctionMayReplyBeforeItHasTheBody(t *testing.T) {
	inBothKinds(t, func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		assert.NoError(t, controller.EnableFullDuplex())
		_, _ = io.WriteString(w, "go on:")
		assert.NoError(t, controller.Flush())
		echoBody(w, r)
	}, func(t *testing.T, r *rig) {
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
	})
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
	t.Parallel()
	inBothKinds(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, func(t *testing.T, r *rig) {
		t.Parallel()
		assert.Equal(t, "504 FunctionTimeout", r.verdict(t, nil))
	})
}

var proxyStatus = regexp.MustCompile(`^nswatcher; error=[a-z_]+; details="(\w+)"; trace-id="[0-9a-f]{32}"$`)

// verdict makes a call, and returns its status with the cause that Proxy-Status gives, if any.
func (r *rig) verdict(t *testing.T, admit func() *proxy.Refusal, authorization ...string) string {
	t.Helper()
	request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/p", nil), httptest.NewRecorder()
	request.Header["Authorization"] = authorization
	r.Invoke(reply, request, Route{Namespace: "a", Trigger: r.trigger, Admit: admit})
	return strings.TrimSpace(fmt.Sprint(reply.Code, " ", proxyStatus.ReplaceAllString(reply.Header().Get(proxy.StatusHeader), "$1")))
}

func TestOnlyThePlatformsAnswersHaveAProxyStatus(t *testing.T) {
	t.Parallel()
	inBothKinds(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "drop" {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusInternalServerError)
	}, func(t *testing.T, r *rig) {
		r.Config.maxTries = 1
		assert.Equal(t, "500", r.verdict(t, nil))
		assert.Equal(t, "500 NoReply", r.verdict(t, nil, "drop"))
		r.pod.Load().Close()
		assert.Equal(t, "500 FunctionUnreachable", r.verdict(t, nil))
	})
	r := newRig(t, defaults(), echoBody)
	r.refusal.Store(&slots.Cause{Reason: "FetchFailed"})
	assert.Equal(t, "500 FetchFailed", r.verdict(t, nil))
	assert.Equal(t, "429 ConcurrencyLimit", newRig(t, defaults(), echoBody).asStatic(t, http.StatusTooManyRequests).verdict(t, nil))
	static := newRig(t, defaults(), echoBody).asStatic(t, http.StatusNotFound)
	assert.Equal(t, "500 NoPod", static.verdict(t, nil))
	static.Config.debug = true
	assert.Equal(t, "404 NoPod", static.verdict(t, nil), "debugEnv shows the executor's status")
}

func TestAStaticFunctionGetsAConnectionForEachCall(t *testing.T) {
	r := newRig(t, defaults(), echoBody).asStatic(t, http.StatusOK)
	r.annotations = keptAlive
	for range 10 {
		_, reply := r.send(t, http.MethodPost, "body", nil)
		assert.Equal(t, "body", reply)
	}
	assert.EqualValues(t, 10, r.dials.Load())
}

func TestAStaticFunctionThatCannotBeReadIsLeftToFission(t *testing.T) {
	r := newRig(t, defaults(), echoBody)
	weighted := func(names ...string) Route {
		route := Route{Namespace: "a", Trigger: &fission.HTTPTrigger{}}
		route.Trigger.Spec.Function = fission.FunctionReference{Type: fission.ByWeights, Weights: map[string]int{names[0]: 100, names[1]: 0}}
		return route
	}
	assert.False(t, r.CanCallStatic(weighted("one", "two")), "without a client of Fission's executor")
	r.asStatic(t, http.StatusOK).Function = func(_, name string) (*fission.Function, bool) {
		return &fission.Function{Spec: fission.FunctionSpec{Unreadable: map[string]string{"huge": "too large"}[name]}}, true
	}
	assert.True(t, r.CanCallStatic(weighted("one", "two")))
	assert.False(t, r.CanCallStatic(weighted("one", "huge")))
	assert.False(t, r.CanCallStatic(Route{Namespace: "a", Function: "huge"}))
}
