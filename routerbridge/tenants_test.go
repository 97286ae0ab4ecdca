package routerbridge

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"nswatcher/internal/proxy"
	"nswatcher/routerbridge/routes"

	"github.com/prometheus/client_golang/prometheus"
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

// call needs no network, so it can run in virtual time.
func (b *Bridge) call(path string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	b.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply
}

func TestANamespaceKeepsToItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := settings.Default().Routes
		limits.MaxInFlight, limits.MaxCallsPerSecond = 1, 10
		r := rig{Bridge: New(newTable(limits), &fakeInvoker{}, "")}
		acceptedInTenSeconds := func(path string) (accepted int) {
			for range 1000 {
				if reply := r.call(path); reply.Code == http.StatusOK {
					accepted++
				} else {
					require.Equal(t, http.StatusTooManyRequests, reply.Code)
					require.Equal(t, "1", reply.Header().Get("Retry-After"))
					require.Contains(t, reply.Header().Get(proxy.StatusHeader), "RateLimit")
				}
				time.Sleep(10 * time.Millisecond)
			}
			return accepted
		}
		assert.InDelta(t, 10+100, acceptedInTenSeconds("/a"), 1, "a second's burst, and then the rate")
		assert.Equal(t, http.StatusOK, r.call("/b").Code, "the neighbour")
		r.setTenant("a", settings.Tenant{MaxCallsPerSecond: 50})
		assert.InDelta(t, 50+500, acceptedInTenSeconds("/a"), 1)
		r.table.SetRoutes(settings.Default().Routes)
		assert.Equal(t, 1000, acceptedInTenSeconds("/b"), "there is no limit by default")
	})
}

func TestEveryTenantHasSeriesWhichOutlastItByAScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tenants = 2 * usage.MaxTenants
		tenantCallTime.Reset()
		functions := &fakeInvoker{}
		bridge := New(newTable(settings.Default().Routes), functions, "")
		for i := range tenants {
			name := fmt.Sprint("tenant-", i)
			bridge.table.SetNamespace(name, routes.Namespace{State: routes.Managed})
			bridge.table.SetFunction(name, "fn", "1")
			functions.handlers.Store(name, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Duration(i) * time.Second) }))
			bridge.call("/fission-function/" + name + "/fn")
			require.InDelta(t, i, testutil.ToFloat64(tenantCallTime.WithLabelValues(name)), 0)
		}
		for name := range bridge.Calls() {
			bridge.Forget(name)
		}
		assert.Empty(t, bridge.Calls())
		bridge.call("/fission-function/tenant-1/fn")
		time.Sleep(maxScrapeInterval)
		assert.Equal(t, tenants, testutil.CollectAndCount(tenantCallTime))
		time.Sleep(keepSeriesFor)
		assert.InDelta(t, 2, testutil.ToFloat64(tenantCallTime), 0, "only the tenant that came back is left, and its counter has not been reset")
	})
}

func TestAStoppingRouterWaitsOnlyForAScrapeThatItOwes(t *testing.T) {
	const never = time.Duration(-1)
	for name, c := range map[string]struct {
		steps            string
		nextScrape, want time.Duration
	}{
		"nobody scrapes":          {"call", never, 0},
		"no tenant has called":    {"scrape", never, 0},
		"all calls were scraped":  {"call scrape", never, 0},
		"a call was not scraped":  {"scrape call", 20 * time.Second, 20*time.Second + scrapeTime},
		"the scraper has stopped": {"scrape call", never, maxScrapeInterval - 2*time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			bridge := New(newTable(settings.Default().Routes), &fakeInvoker{}, "")
			registry := prometheus.NewRegistry()
			registry.MustRegister(bridge.ScrapeDetector())
			scrape := func() { _, _ = registry.Gather() }
			for step := range strings.FieldsSeq(c.steps) {
				map[string]func(){"call": func() { bridge.call("/a") }, "scrape": scrape}[step]()
				time.Sleep(time.Second)
			}
			if c.nextScrape != never {
				time.AfterFunc(c.nextScrape, scrape)
			}
			began := time.Now()
			bridge.AwaitScrape(t.Context())
			assert.Equal(t, c.want, time.Since(began), name)
		})
	}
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
