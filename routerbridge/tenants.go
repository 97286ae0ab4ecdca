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
	"nswatcher/internal/proxy"
	"nswatcher/internal/settings"
)

var (
	tenantCalls = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "nswatcher_tenant_calls_total",
		Help: "Calls to a managed namespace's functions, by result: ok, error, abandoned, limited or suspended.",
	}, []string{usage.TenantLabel, "result"})
	tenantInFlight = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nswatcher_tenant_calls_in_flight",
		Help: "Calls to a managed namespace's functions that are being answered.",
	}, []string{usage.TenantLabel})
)

// callCounts holds the counts of managed namespaces.
type callCounts struct {
	mu sync.RWMutex
	// called holds only the namespaces that have received a call, usually a small share of all.
	called map[string]*tenantCounts
	// named counts the namespaces that have their own metric series.
	named int
}

type tenantCounts struct {
	label                            string
	total, errors, refused, inFlight atomic.Int64

	ok, failed, abandoned, limited, suspended prometheus.Counter
	gauge                                     prometheus.Gauge
}

// Forget removes a namespace's counts and metric series.
func (b *Bridge) Forget(name string) {
	l := &b.calls
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.called[name]; t != nil && t.label == name {
		l.named--
		tenantCalls.DeletePartialMatch(prometheus.Labels{usage.TenantLabel: name})
		tenantInFlight.DeleteLabelValues(name)
	}
	delete(l.called, name)
}

func (l *callCounts) of(name string) *tenantCounts {
	l.mu.RLock()
	t := l.called[name]
	l.mu.RUnlock()
	if t != nil {
		return t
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
			ok: result("ok"), failed: result("error"), abandoned: result("abandoned"), limited: result("limited"), suspended: result("suspended"),
		}
	}
	return l.called[name]
}

// Calls counts the calls of each managed namespace that has had any.
func (b *Bridge) Calls() map[string]usage.Calls {
	b.calls.mu.RLock()
	defer b.calls.mu.RUnlock()
	calls := make(map[string]usage.Calls, len(b.calls.called))
	for name, c := range b.calls.called {
		calls[name] = usage.Calls{Total: c.total.Load(), Errors: c.errors.Load(), Refused: c.refused.Load(), InFlight: c.inFlight.Load()}
	}
	return calls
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

// admit starts a call, which the caller must end. If the namespace is suspended or at its limit, it returns the refusal instead.
func (t *tenantCounts) admit(tenant settings.Tenant, usualLimit int) http.HandlerFunc {
	if tenant.Suspended {
		t.refuse(t.suspended)
		return func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "nswatcher: "+tenant.Suspension(), http.StatusServiceUnavailable)
		}
	}
	if limit := cmp.Or(tenant.MaxInFlight, usualLimit, math.MaxInt); !t.tryStart(int64(limit)) {
		t.refuse(t.limited)
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "1")
			http.Error(w, fmt.Sprintf("nswatcher: this namespace has %d calls in flight, which is its limit", limit), http.StatusTooManyRequests)
		}
	}
	t.gauge.Inc()
	return nil
}

func (t *tenantCounts) end(status int) {
	t.inFlight.Add(-1)
	t.gauge.Dec()
	t.total.Add(1)
	switch {
	case status == proxy.StatusClientClosed:
		t.abandoned.Inc()
	case status < http.StatusInternalServerError:
		t.ok.Inc()
	default:
		t.errors.Add(1)
		t.failed.Inc()
	}
}

// statusWriter notes the status of the reply.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets the proxy flush and hijack.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
