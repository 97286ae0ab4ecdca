package routerbridge

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"nswatcher/internal/api/usage"
	"nswatcher/internal/settings"
)

var (
	tenantCalls = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "nswatcher_tenant_calls_total",
		Help: "Calls to a managed namespace's functions, by result: ok, error, limited or suspended.",
	}, []string{usage.TenantLabel, "result"})
	tenantInFlight = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nswatcher_tenant_calls_in_flight",
		Help: "Calls to a managed namespace's functions that are being answered.",
	}, []string{usage.TenantLabel})
)

// callLimits holds the limits and the counts of managed namespaces.
type callLimits struct {
	mu        sync.RWMutex
	overrides map[string]settings.Tenant
	// called holds only the namespaces that have received a call, usually a small share of all.
	called map[string]*tenantCounts
	// named counts the namespaces that have their own metric series.
	named int
}

type tenantCounts struct {
	label                            string
	total, errors, refused, inFlight atomic.Int64

	ok, failed, limited, suspended prometheus.Counter
	gauge                          prometheus.Gauge
}

func newCallLimits() *callLimits {
	return &callLimits{overrides: map[string]settings.Tenant{}, called: map[string]*tenantCounts{}}
}

// SetTenant applies the overrides from a namespace's annotations. They last until the namespace is no longer Managed.
func (t *Table) SetTenant(name string, overrides settings.Tenant) {
	t.calls.mu.Lock()
	defer t.calls.mu.Unlock()
	if overrides == (settings.Tenant{}) {
		delete(t.calls.overrides, name)
	} else {
		t.calls.overrides[name] = overrides
	}
}

// forget removes a namespace's overrides, counts and metric series.
func (l *callLimits) forget(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.overrides, name)
	if t := l.called[name]; t != nil && t.label == name {
		l.named--
		tenantCalls.DeletePartialMatch(prometheus.Labels{usage.TenantLabel: name})
		tenantInFlight.DeleteLabelValues(name)
	}
	delete(l.called, name)
}

func (l *callLimits) get(name string) (*tenantCounts, settings.Tenant) {
	l.mu.RLock()
	t, overrides := l.called[name], l.overrides[name]
	l.mu.RUnlock()
	if t != nil {
		return t, overrides
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.called[name] == nil {
		label := usage.LabelOf(l.named, name)
		if label == name {
			l.named++
		}
		result := func(result string) prometheus.Counter { return tenantCalls.WithLabelValues(label, result) }
		l.called[name] = &tenantCounts{
			label: label, gauge: tenantInFlight.WithLabelValues(label),
			ok: result("ok"), failed: result("error"), limited: result("limited"), suspended: result("suspended"),
		}
	}
	return l.called[name], overrides
}

// Calls counts the calls of each managed namespace that has had any.
func (t *Table) Calls() map[string]usage.Calls {
	t.calls.mu.RLock()
	defer t.calls.mu.RUnlock()
	calls := make(map[string]usage.Calls, len(t.calls.called))
	for name, c := range t.calls.called {
		calls[name] = usage.Calls{Total: c.total.Load(), Errors: c.errors.Load(), Refused: c.refused.Load(), InFlight: c.inFlight.Load()}
	}
	return calls
}

// admitCall rejects the call if the namespace is suspended or at its limit. Otherwise the caller must call end on the result.
func (t *Table) admitCall(w http.ResponseWriter, namespace string) (*acceptedCall, bool) {
	counts, overrides := t.calls.get(namespace)
	if overrides.Suspended {
		counts.refuse(counts.suspended)
		http.Error(w, "nswatcher: "+overrides.Suspension(), http.StatusServiceUnavailable)
		return nil, false
	}
	if limit := cmp.Or(overrides.MaxInFlight, t.rules.Load().Routes.MaxInFlight, math.MaxInt); !counts.tryStart(int64(limit)) {
		counts.refuse(counts.limited)
		w.Header().Set("Retry-After", "1")
		http.Error(w, fmt.Sprintf("nswatcher: this namespace has %d calls in flight, which is its limit", limit), http.StatusTooManyRequests)
		return nil, false
	}
	counts.gauge.Inc()
	return &acceptedCall{ResponseWriter: w, counts: counts}, true
}

func (t *tenantCounts) tryStart(limit int64) bool {
	for {
		if now := t.inFlight.Load(); now >= limit {
			return false
		} else if t.inFlight.CompareAndSwap(now, now+1) {
			return true
		}
	}
}

func (t *tenantCounts) refuse(cause prometheus.Counter) {
	t.total.Add(1)
	t.refused.Add(1)
	cause.Inc()
}

// acceptedCall notes the status of the reply.
type acceptedCall struct {
	http.ResponseWriter
	counts *tenantCounts
	status int
}

func (c *acceptedCall) WriteHeader(status int) {
	c.status = status
	c.ResponseWriter.WriteHeader(status)
}

// Unwrap lets the proxy flush and hijack.
func (c *acceptedCall) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *acceptedCall) end() {
	c.counts.inFlight.Add(-1)
	c.counts.gauge.Dec()
	c.counts.total.Add(1)
	if c.status < http.StatusInternalServerError {
		c.counts.ok.Inc()
		return
	}
	c.counts.errors.Add(1)
	c.counts.failed.Inc()
}
