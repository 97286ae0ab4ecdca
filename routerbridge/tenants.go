package routerbridge

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"nswatcher/internal/api/usage"
	"nswatcher/internal/proxy"
	"nswatcher/internal/settings"
)

var (
	tenantCalls = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "nswatcher_tenant_calls_total",
		Help: "Calls to a managed namespace's functions, by result: ok, error, abandoned, limited or suspended.",
	}, []string{usage.TenantLabel, "result"})
	tenantCallTime = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "nswatcher_tenant_call_seconds_total",
		Help: "Time from accepting a call to a managed namespace's function until its reply ended.",
	}, []string{usage.TenantLabel})
	tenantInFlight = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nswatcher_tenant_calls_in_flight",
		Help: "Calls to a managed namespace's functions that are being answered.",
	}, []string{usage.TenantLabel})
)

// keepSeriesFor lets Prometheus read the last counts of a namespace that is no longer managed.
const keepSeriesFor = 2 * maxScrapeInterval

// callCounts holds the counts of managed namespaces. Each has its own series, however many there are, because they are billed by them.
type callCounts struct {
	mu sync.RWMutex
	// called holds only the namespaces that have received a call, usually a small share of all.
	called map[string]*tenantCounts
}

type tenantCounts struct {
	total, errors, refused, inFlight atomic.Int64
	rate                             atomic.Pointer[rate.Limiter]

	ok, failed, abandoned, limited, suspended, seconds prometheus.Counter
	gauge                                              prometheus.Gauge
}

// Forget removes a namespace's counts, and later its metric series.
func (b *Bridge) Forget(name string) {
	l := &b.calls
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.called[name] == nil {
		return
	}
	delete(l.called, name)
	time.AfterFunc(keepSeriesFor, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.called[name] == nil {
			tenantCalls.DeletePartialMatch(prometheus.Labels{usage.TenantLabel: name})
			tenantCallTime.DeleteLabelValues(name)
			tenantInFlight.DeleteLabelValues(name)
		}
	})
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
		result := func(result string) prometheus.Counter { return tenantCalls.WithLabelValues(name, result) }
		l.called[name] = &tenantCounts{
			gauge: tenantInFlight.WithLabelValues(name), seconds: tenantCallTime.WithLabelValues(name),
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

// isWithinRate takes one call from a bucket that holds a second's worth. Zero means no limit.
func (t *tenantCounts) isWithinRate(perSecond int) bool {
	if perSecond == 0 {
		return true
	}
	if bucket := t.rate.Load(); bucket == nil || bucket.Burst() != perSecond {
		t.rate.CompareAndSwap(bucket, rate.NewLimiter(rate.Limit(perSecond), perSecond))
	}
	return t.rate.Load().Allow()
}

// admit starts a call, which the caller must end. If the namespace is suspended or at a limit, it returns the refusal instead.
func (t *tenantCounts) admit(tenant settings.Tenant, usual *settings.Routes) *proxy.Refusal {
	if tenant.Suspended {
		t.refuse(t.suspended)
		return &proxy.Refusal{Status: http.StatusServiceUnavailable, Cause: proxy.Denied.Because("Suspended"), Text: "nswatcher: " + tenant.Suspension()}
	}
	limited := func(cause, format string, limit int) *proxy.Refusal {
		t.refuse(t.limited)
		return &proxy.Refusal{Status: http.StatusTooManyRequests, IsBrief: true, Cause: proxy.Denied.Because(cause), Text: fmt.Sprintf(format, limit)}
	}
	if limit := cmp.Or(tenant.MaxInFlight, usual.MaxInFlight, math.MaxInt); !t.tryStart(int64(limit)) {
		return limited("InFlightLimit", "nswatcher: this namespace has %d calls in flight, which is its limit", limit)
	}
	if limit := cmp.Or(tenant.MaxCallsPerSecond, usual.MaxCallsPerSecond); !t.isWithinRate(limit) {
		t.inFlight.Add(-1)
		return limited("RateLimit", "nswatcher: this namespace has reached its limit of %d calls a second", limit)
	}
	t.gauge.Inc()
	return nil
}

func (t *tenantCounts) end(status int, took time.Duration) {
	t.seconds.Add(took.Seconds())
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
