package routerbridge

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"nswatcher/internal/proxy"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/api/usage"
	"nswatcher/internal/settings"
)

func TestPastItsLimitANamespaceIsRefusedAlone(t *testing.T) {
	limits := settings.Default().Routes
	limits.MaxInFlight = 1
	r := newRig(t, limits)
	arrived, release := make(chan struct{}), make(chan struct{})
	r.serve("a", func(w http.ResponseWriter, _ *http.Request) {
		arrived <- struct{}{}
		<-release
		_, _ = io.WriteString(w, "a")
	})
	r.serve("b", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	call := func(path string) <-chan reply { return send(t.Context(), http.MethodGet, r.url+path, "") }

	first := call("/a")
	<-arrived
	refused := <-call("/a")
	assert.Equal(t, http.StatusTooManyRequests, refused.status)
	assert.Equal(t, "1", refused.header.Get("Retry-After"))
	assert.Equal(t, http.StatusBadGateway, (<-call("/b")).status, "the neighbour's own answer")

	r.setTenant("a", settings.Tenant{MaxInFlight: 2})
	second := call("/a")
	<-arrived
	r.setTenant("a", settings.Tenant{Suspended: true, Reason: "unpaid"})
	suspended := <-call("/a")
	assert.Equal(t, http.StatusServiceUnavailable, suspended.status)
	assert.Contains(t, suspended.body, "unpaid")

	close(release)
	assert.Equal(t, "a", (<-first).body)
	assert.Equal(t, "a", (<-second).body)
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, map[string]usage.Calls{"a": {Total: 4, Refused: 2}, "b": {Total: 1, Errors: 1}}, r.Calls())
	}, patience, poll)
}

func TestTheSeriesOfTenantsAreBoundedAndEndWithThem(t *testing.T) {
	tenantInFlight.Reset()
	var names []string
	for i := range usage.MaxTenants + 50 {
		names = append(names, fmt.Sprint("tenant-", i))
	}
	bridge := newRig(t, settings.Default().Routes)
	for _, name := range names {
		counts := bridge.calls.of(name)
		require.Nil(t, counts.admit(settings.Tenant{}, 1))
		counts.end(http.StatusOK)
	}
	assert.Equal(t, usage.MaxTenants+1, testutil.CollectAndCount(tenantInFlight))
	assert.Len(t, bridge.Calls(), len(names))

	for _, name := range names {
		bridge.Forget(name)
	}
	assert.Equal(t, 1, testutil.CollectAndCount(tenantInFlight), "that of the other tenants")
	assert.Empty(t, bridge.Calls())
}

func TestAnAbandonedCallIsNeitherASuccessNorAnError(t *testing.T) {
	r := newRig(t, settings.Default().Routes)
	r.serve("a", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(proxy.StatusClientClosed) })
	tenantCalls.Reset()
	r.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/a", nil))
	for result, want := range map[string]float64{"abandoned": 1, "ok": 0, "error": 0} {
		assert.InDelta(t, want, testutil.ToFloat64(tenantCalls.WithLabelValues("a", result)), 0, result)
	}
}
