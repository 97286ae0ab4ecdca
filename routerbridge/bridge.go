// Package routerbridge is the reverse proxy in front of Fission's router. It asks package routes which namespace a request
// belongs to, applies the limits, and passes the request to package invoker or to the Fission container.
package routerbridge

import (
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"nswatcher/internal/proxy"
	"nswatcher/internal/proxy/delivery"
	"nswatcher/routerbridge/invoker"
	"nswatcher/routerbridge/routes"
)

var (
	requestsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "nswatcher_requests_total",
		Help: "Requests that the bridge has passed on: for a static namespace or the Fission container (host), or for a managed namespace (shard).",
	}, []string{"to"})
	staticRequests, managedRequests = requestsTotal.WithLabelValues("host"), requestsTotal.WithLabelValues("shard")

	failuresTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "nswatcher_request_failures_total",
		Help: "Requests that the bridge itself has answered with a status of 500 or above, or whose caller gave up while no executor ran.",
	}, []string{"cause"})
	connectionsFailed = failuresTotal.WithLabelValues("connection")
	failuresByOutcome = map[invoker.Outcome]prometheus.Counter{
		invoker.Refused:     failuresTotal.WithLabelValues("executor"),
		invoker.Stranded:    failuresTotal.WithLabelValues("executor"),
		invoker.Unreachable: connectionsFailed,
		invoker.CannotRun:   failuresTotal.WithLabelValues("cold_start"),
		invoker.Unanswered:  failuresTotal.WithLabelValues("function"),
	}

	heldRequests = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "nswatcher_held_requests",
		Help: "Requests that are waiting for Fission's own router, or until a queue's connector is served again.",
	})
)

// Invoker calls functions.
type Invoker interface {
	Invoke(w http.ResponseWriter, r *http.Request, route invoker.Route) invoker.Outcome
	CanCallStatic(route invoker.Route) bool
}

// Bridge is the handler on the router's port. It passes calls to the invoker, and all other requests to the Fission container.
type Bridge struct {
	table     *routes.Table
	invoker   Invoker
	container fissionContainer
	forwarder *forwarder
	calls     callCounts
	scrapes   scrapes
	// isLoaded is set once the table has every static route.
	isLoaded atomic.Bool

	mu   sync.Mutex
	held map[string]int
}

// New makes a bridge before the Fission container at containerAddress.
func New(table *routes.Table, functions Invoker, containerAddress string) *Bridge {
	return &Bridge{
		table: table, invoker: functions, container: fissionContainer{address: containerAddress}, forwarder: newForwarder(), held: map[string]int{},
		calls: callCounts{called: map[string]*tenantCounts{}},
	}
}

func (b *Bridge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if namespace, isRelayed := delivery.Receive(r); isRelayed {
		b.serveRelayed(w, r, namespace)
		return
	}
	switch to := b.match(r); {
	case to.WrongMethod:
		causesByStatus[http.StatusMethodNotAllowed].Explain(w.Header(), r)
		w.WriteHeader(http.StatusMethodNotAllowed)
	case to.Namespace == "":
		staticRequests.Inc()
		b.serveStatic(w, r)
	case to.Function != "" && delivery.IsFromConnector(r):
		b.serveConnector(w, r, to.Namespace)
	default:
		b.serveManaged(w, r, to, nil)
	}
}

// RoutesLoaded lets the bridge call static namespaces' functions. Until then the Fission container does.
func (b *Bridge) RoutesLoaded() { b.isLoaded.Store(true) }

// serveStatic answers a request that belongs to no managed namespace.
func (b *Bridge) serveStatic(w http.ResponseWriter, r *http.Request) {
	if !b.isLoaded.Load() {
		b.passToContainer(w, r, false)
		return
	}
	to, reachesFunction := b.table.MatchStatic(r.Method, r.Host, r.URL.Path)
	if to.Namespace != "" && !proxy.IsFromIstio(r) {
		if route := invocationOf(to, r); b.invoker.CanCallStatic(route) {
			b.invoker.Invoke(w, r, route)
			return
		}
	}
	b.passToContainer(w, r, !reachesFunction)
}

// serveManaged calls the function, unless the namespace is suspended or at a limit. See invoker.Route for before.
func (b *Bridge) serveManaged(w http.ResponseWriter, r *http.Request, to routes.Target, before func(invoker.Outcome) bool) {
	reply, route := &proxy.StatusWriter{ResponseWriter: w}, invocationOf(to, r)
	var counts *tenantCounts
	var admitted time.Time
	route.BeforeReply = before
	route.Admit = func() *proxy.Refusal {
		counts = b.calls.of(to.Namespace)
		refusal := counts.admit(to.Tenant, b.table.Settings())
		if refusal == nil {
			admitted = time.Now()
			managedRequests.Inc()
		}
		return refusal
	}
	// This is deferred because the proxy panics to abort an interrupted reply.
	defer func() {
		if !admitted.IsZero() {
			counts.end(reply.Status, time.Since(admitted))
			b.scrapes.noteUsage()
		}
	}()
	outcome := b.invoker.Invoke(reply, r, route)
	if reply.Status == 0 && outcome != invoker.Answered {
		reply.Status = http.StatusServiceUnavailable // The caller is held, and this attempt has failed.
	}
	isRefusedByTenant := counts != nil && admitted.IsZero()
	if failures := failuresByOutcome[outcome]; failures != nil && !isRefusedByTenant && (reply.Status >= http.StatusInternalServerError || outcome == invoker.Stranded) {
		failures.Inc()
	}
}

func (b *Bridge) startHolding(namespace string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held[namespace] >= b.table.Settings().MaxHeld {
		return false
	}
	b.held[namespace]++
	heldRequests.Inc()
	return true
}

func (b *Bridge) stopHolding(namespace string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	heldRequests.Dec()
	if b.held[namespace]--; b.held[namespace] == 0 {
		delete(b.held, namespace)
	}
}

func badGateway(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		proxy.CallerLeft.ServeHTTP(w, r)
		return
	}
	connectionsFailed.Inc()
	slog.DebugContext(r.Context(), "forwarding failed", "error", err)
	if errors.Is(err, errContainerDown) || neverSent(err) {
		// Stock Fission would refuse the connection. Its senders retry that, at another replica, but take any status as final.
		panic(http.ErrAbortHandler)
	}
	refusal := proxy.Refusal{Status: http.StatusBadGateway, Cause: proxy.ConnectionBroken.Because("NoReply"), Text: "nswatcher: Fission's router did not answer: " + err.Error()}
	refusal.ServeHTTP(w, r)
}
