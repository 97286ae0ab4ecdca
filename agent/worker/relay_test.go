package worker

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gorilla/mux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/fission"
	"nswatcher/internal/proxy/delivery"
)

var someTerm = heartbeat.Term{Lease: "nswatcher-kubewatcher", UID: "uid", Transitions: 3}

// publish sends an event as the component's shard for the namespace "a" does, and returns the status that the shard gets.
func publish(ctx context.Context, t *testing.T, component fission.Component, router http.HandlerFunc) (int, error) {
	t.Helper()
	upstream := httptest.NewServer(router)
	defer upstream.Close()
	handler, err := newRelay(upstream.URL, func() heartbeat.Term { return someTerm }, componentSpecs[component].waitsForFunction)
	require.NoError(t, err)
	relay := httptest.NewServer(handler)
	defer relay.Close()

	request, err := http.NewRequestWithContext(ctx, http.MethodPost, relay.URL+"/a/fission-function/a/fn", strings.NewReader("event"))
	require.NoError(t, err)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	assert.Empty(t, reply.Header.Get(delivery.ResultHeader))
	return reply.StatusCode, reply.Body.Close()
}

func TestTheRelayRepeatsAnEventUntilItMayBeConsumed(t *testing.T) {
	for component, want := range map[fission.Component]int{fission.Kafka: http.StatusTeapot, fission.KubeWatcher: http.StatusNotFound} {
		var attempts atomic.Int64
		status, err := publish(t.Context(), t, component, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			namespace, _ := delivery.Receive(r)
			term, _ := heartbeat.ParseTerm(r.Header.Get(heartbeat.TermHeader))
			assert.Equal(t, someTerm, term)
			assert.Equal(t, "a /fission-function/a/fn event", namespace+" "+r.URL.Path+" "+string(body))
			switch attempts.Add(1) {
			case 1:
				panic(http.ErrAbortHandler)
			case 2:
				w.WriteHeader(http.StatusServiceUnavailable)
			case 3:
				w.Header().Set(delivery.ResultHeader, string(delivery.CannotRun))
				w.WriteHeader(http.StatusNotFound)
			default:
				w.Header().Set(delivery.ResultHeader, string(delivery.Delivered))
				w.WriteHeader(http.StatusTeapot)
			}
		})
		require.NoError(t, err)
		assert.Equal(t, want, status, component.Name)
	}
}

func TestARouterWithoutTheBridgeCallsNoFunctionAndConsumesNoEvent(t *testing.T) {
	stock := mux.NewRouter()
	stock.PathPrefix("/").HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a function of a static namespace got the event") })
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	var attempts atomic.Int64
	_, err := publish(ctx, t, fission.KubeWatcher, func(w http.ResponseWriter, r *http.Request) {
		if stock.ServeHTTP(w, r); attempts.Add(1) == 3 {
			leave()
		}
	})
	assert.ErrorIs(t, err, context.Canceled)
}
