package routerbridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"nswatcher/internal/proxying"
	"nswatcher/routerbridge/invoker"
)

var (
	requestsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "nswatcher_requests_total",
		Help: "Requests that the bridge has passed on: to the host, or for a managed namespace (shard).",
	}, []string{"to"})
	staticRequests, shardRequests = requestsTotal.WithLabelValues("host"), requestsTotal.WithLabelValues("shard")

	failuresTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "nswatcher_request_failures_total",
		Help: "Requests that the bridge itself has answered with 502 or 503.",
	}, []string{"cause"})
	holdsFull, holdsExpired = failuresTotal.WithLabelValues("hold_full"), failuresTotal.WithLabelValues("hold_timeout")
	connectionsFailed       = failuresTotal.WithLabelValues("connection")

	heldRequests = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "nswatcher_held_requests",
		Help: "Requests that are waiting for a router shard or for Fission's own router.",
	})
	holdSeconds = promauto.NewHistogram(prometheus.HistogramOpts{
		Name:    "nswatcher_hold_duration_seconds",
		Help:    "Time for which requests were held.",
		Buckets: prometheus.ExponentialBuckets(0.01, 2.5, 9),
	})
)

// redialPause is the pause before redialing a shard that has died, until the sidecar notices that it has.
const redialPause = 20 * time.Millisecond

// Shards finds the router shard of a namespace.
type Shards interface {
	// Serving returns the shard if it has loaded the revision. It never waits.
	Serving(namespace string, revision Revision) (Shard, bool)
	// Await wakes the shard and waits for it to load the revision. The error is sent to the HTTP client.
	Await(ctx context.Context, namespace string, revision Revision) (Shard, error)
}

// Shard is a router shard, which is kept awake until Release is called.
type Shard struct {
	Address string
	Release func()
}

// Bridge is the handler on the router's port. It passes static namespaces' requests to the Fission container,
// and managed namespaces' requests either to the invoker or to router shards.
type Bridge struct {
	table     *Table
	invoker   *invoker.Invoker
	shards    Shards
	container fissionContainer
	forwarder *forwarder

	mu   sync.Mutex
	held map[string]int
}

// New makes a bridge that uses router shards. Requests that match no managed namespace go to containerAddress.
func New(table *Table, shards Shards, containerAddress string) *Bridge {
	return &Bridge{table: table, shards: shards, container: fissionContainer{address: containerAddress}, forwarder: newForwarder(), held: map[string]int{}}
}

// NewInvoking makes a bridge that calls managed functions itself, and needs no router shards.
func NewInvoking(table *Table, functions *invoker.Invoker, containerAddress string) *Bridge {
	b := New(table, nil, containerAddress)
	b.invoker = functions
	return b
}

func (b *Bridge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch to := b.table.match(r.Method, r.Host, r.URL.Path); {
	case to.wrongMethod:
		// Fission's router would send the same empty 405, so there is no need to wake a shard.
		w.WriteHeader(http.StatusMethodNotAllowed)
	case to.namespace == "":
		staticRequests.Inc()
		b.serveStatic(w, r)
	default:
		call, accepted := b.table.admitCall(w, to.namespace)
		if !accepted {
			return
		}
		defer call.end()
		shardRequests.Inc()
		if b.invoker != nil {
			b.invoker.Invoke(call, r, to.invocation(r))
		} else {
			b.serveManaged(call, r, to)
		}
	}
}

func (b *Bridge) serveManaged(w http.ResponseWriter, r *http.Request, to target) {
	deadline := time.Now().Add(b.table.rules.Load().Routes.HoldTimeout.Duration)
	shard, serving := b.shards.Serving(to.namespace, to.revision)
	for pause := time.Duration(0); ; pause, serving = redialPause, false {
		if !serving {
			var err error
			if shard, err = b.hold(r.Context(), to, pause, deadline); err != nil {
				w.Header().Set("Retry-After", "1")
				http.Error(w, "nswatcher: "+err.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		err := b.forwardTo(shard, w, r)
		if err == nil {
			return
		}
		if !neverSent(err) {
			badGateway(w, r, err)
			return
		}
	}
}

func (b *Bridge) forwardTo(shard Shard, w http.ResponseWriter, r *http.Request) error {
	defer shard.Release() // Deferred, because the proxy panics to abort an interrupted response.
	return b.forwarder.forward(w, r, shard.Address)
}

// hold waits until the namespace's shard serves the target. At most routes.maxHeld requests wait per namespace.
func (b *Bridge) hold(ctx context.Context, to target, pause time.Duration, deadline time.Time) (Shard, error) {
	limits := b.table.rules.Load().Routes
	if !b.startHolding(to.namespace) {
		holdsFull.Inc()
		return Shard{}, fmt.Errorf("%d requests are already waiting for this namespace's router shard", limits.MaxHeld)
	}
	defer b.stopHolding(to.namespace)
	defer prometheus.NewTimer(holdSeconds).ObserveDuration()

	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	time.Sleep(pause)
	shard, err := Shard{}, errors.New("it refuses connections")
	if ctx.Err() == nil {
		shard, err = b.shards.Await(ctx, to.namespace, to.revision)
	}
	if err == nil {
		return shard, nil
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		holdsExpired.Inc()
	}
	return Shard{}, fmt.Errorf("this namespace's router shard is not serving the route: %w", err)
}

func (b *Bridge) startHolding(namespace string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held[namespace] >= b.table.rules.Load().Routes.MaxHeld {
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
		w.WriteHeader(proxying.StatusClientClosed)
		_, _ = io.WriteString(w, proxying.ClientClosedText)
		return
	}
	connectionsFailed.Inc()
	slog.DebugContext(r.Context(), "forwarding failed", "error", err)
	http.Error(w, "nswatcher: Fission's router did not answer: "+err.Error(), http.StatusBadGateway)
}
