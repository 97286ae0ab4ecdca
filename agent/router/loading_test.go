package router

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPodWithoutRoutesNeverSaysThatARouteDoesNotExist(t *testing.T) {
	l := newLoading("")
	l.holdUntil = time.Now()
	host := l.guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/unknown" {
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Content-Length", "19")
		}
		w.WriteHeader(http.StatusNotFound)
	}))
	status := func(path string) int {
		reply := httptest.NewRecorder()
		host.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		return reply.Code
	}
	assert.Equal(t, http.StatusServiceUnavailable, status("/unknown"))
	assert.Equal(t, http.StatusNotFound, status("/a-functions-own-404"))
	l.finish()
	assert.Equal(t, http.StatusNotFound, status("/unknown"))
}

func TestOnlyAPodWithRoutesCountsAsAPeer(t *testing.T) {
	peer := newLoading("")
	peer.holdUntil = time.Now()
	service := httptest.NewServer(peer.guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	l := newLoading(service.URL)

	assert.False(t, l.peerMayServe(t.Context()))
	peer.finish()
	assert.True(t, l.peerMayServe(t.Context()))
	service.Close()
	assert.False(t, l.peerMayServe(t.Context()))
}

func TestAPodWithoutRoutesStaysUnreadyForAsLongAsAPeerServes(t *testing.T) {
	var serves atomic.Bool
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !serves.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer service.Close()
	synctest.Test(t, func(t *testing.T) {
		serves.Store(true)
		l := newLoading(service.URL)
		go func() { _ = l.watchPeers(t.Context()) }()
		for range 600 {
			time.Sleep(time.Second)
			require.Error(t, l.ready())
		}
		serves.Store(false)
		time.Sleep((aloneAfter + 1) * peerPoll)
		assert.NoError(t, l.ready())
	})
}
