package routerbridge

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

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
	r.shards.addresses.Store("a", backend(t, func(w http.ResponseWriter, _ *http.Request) {
		arrived <- struct{}{}
		<-release
		_, _ = io.WriteString(w, "a")
	}))
	r.shards.addresses.Store("b", backend(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	call := func(path string) <-chan reply { return send(t.Context(), http.MethodGet, r.url+path, "") }

	first := call("/a")
	<-arrived
	refused := <-call("/a")
	assert.Equal(t, http.StatusTooManyRequests, refused.status)
	assert.Equal(t, "1", refused.header.Get("Retry-After"))
	assert.Equal(t, http.StatusBadGateway, (<-call("/b")).status, "the neighbour's own answer")

	r.table.SetTenant("a", settings.Tenant{MaxInFlight: 2})
	second := call("/a")
	<-arrived
	r.table.SetTenant("a", settings.Tenant{Suspended: true, Reason: "unpaid"})
	suspended := <-call("/a")
	assert.Equal(t, http.StatusServiceUnavailable, suspended.status)
	assert.Contains(t, suspended.body, "unpaid")

	close(release)
	assert.Equal(t, "a", (<-first).body)
	assert.Equal(t, "a", (<-second).body)
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, map[string]usage.Calls{"a": {Total: 4, Refused: 2}, "b": {Total: 1, Errors: 1}}, r.table.Calls())
	}, patience, poll)
}

func TestTheSeriesOfTenantsAreBoundedAndEndWithThem(t *testing.T) {
	tenantInFlight.Reset()
	var names []string
	for i := range usage.MaxTenants + 50 {
		names = append(names, fmt.Sprint("tenant-", i))
	}
	table := newTable(defaultRules(), names...)
	for _, name := range names {
		call, accepted := table.admitCall(httptest.NewRecorder(), name)
		require.True(t, accepted)
		call.end()
	}
	assert.Equal(t, usage.MaxTenants+1, testutil.CollectAndCount(tenantInFlight))
	assert.Len(t, table.Calls(), len(names))

	for _, name := range names {
		table.SetNamespace(name, Namespace{})
	}
	assert.Equal(t, 1, testutil.CollectAndCount(tenantInFlight), "that of the other tenants")
	assert.Empty(t, table.Calls())
}
