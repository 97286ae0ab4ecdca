// Package routerbridge is the reverse proxy in front of Fission's router. It asks package routes which namespace a request
// belongs to, applies the limits, and passes the request to the Fission container or to package invoker.
package routerbridge

import (
	"io"
	"log/slog"
	"net/http"
	"sync"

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
		Help: "Requests that the bridge has passed on: to the Fission container (host), or for a managed namespace (shard).",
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

// Invoker calls the functions of managed namespaces.
type Invoker interface {
	Invoke(w http.ResponseWriter, r *http.Request, route invoker.Route) invoker.Outcome
}

// Bridge is the handler on the router's port. It passes static namespaces' requests to the Fission container,
// and managed namespaces' requests to the invoker.
type Bridge struct {
	table     *routes.Table
	invoker   Invoker
	container fissionContainer
	forwarder *forwarder
	calls     callCounts

	mu   sync.Mutex
	held map[string]int
}

// New makes a bridge. Requests that match no managed namespace go to containerAddress.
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

// serveManaged calls the function, unless the namespace is suspended or at its limit. See invoker.Route for before.
func (b *Bridge) serveManaged(w http.ResponseWriter, r *http.Request, to routes.Target, before func(invoker.Outcome) bool) {
	counts := b.calls.of(to.Namespace)
	if refusal := counts.admit(to.Tenant, b.table.Settings().MaxInFlight); refusal != nil {
		if before == nil || before(invoker.Refused) {
			refusal.ServeHTTP(w, r)
		}
		return
	}
	managedRequests.Inc()
	reply, route := &statusWriter{ResponseWriter: w}, invocationOf(to, r)
	route.BeforeReply = before
	defer func() { counts.end(reply.status) }() // It is deferred because the proxy panics to abort an interrupted reply.
	outcome := b.invoker.Invoke(reply, r, route)
	if reply.status == 0 && outcome != invoker.Answered {
		reply.status = http.StatusServiceUnavailable // The caller is held, and this attempt has failed.
	}
	if failures := failuresByOutcome[outcome]; failures != nil && (reply.status >= http.StatusInternalServerError || outcome == invoker.Stranded) {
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
		w.WriteHeader(proxy.StatusClientClosed)
		_, _ = io.WriteString(w, proxy.ClientClosedText)
		return
	}
	connectionsFailed.Inc()
	slog.DebugContext(r.Context(), "forwarding failed", "error", err)
	http.Error(w, "nswatcher: Fission's router did not answer: "+err.Error(), http.StatusBadGateway)
}
