package routerbridge

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	hostPoll = 50 * time.Millisecond
	// hostLoadTime is given to a restarted host to load its triggers, since it is healthy before it has them.
	// Fission's readiness probe waits as long.
	hostLoadTime = time.Second
	// hostQueue is the key under which requests wait for the host. No namespace has that name.
	hostQueue = ""
)

var (
	errHostDown = errors.New("its container is not running")
	// healthClient has the timeout of the kubelet's probes in Fission's chart.
	healthClient = &http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
)

// host is Fission's own router container.
type host struct {
	address string
	// down is set from a refused connection until the host has loaded its routes again.
	down atomic.Bool
	// stopping is set when the pod ends, after which the host does not come back.
	stopping atomic.Bool
	// probing lets one of the waiting requests probe for all.
	probing sync.Mutex
}

// serveStatic holds a request while the host restarts. Without the bridge its connection would be refused,
// which Fission's timers and watchers retry, whereas they drop an event that is answered 502.
func (b *Bridge) serveStatic(w http.ResponseWriter, r *http.Request) {
	err := errHostDown
	if !b.host.down.Load() {
		if err = b.forwarder.forward(w, r, b.host.address); neverSent(err) {
			b.host.down.Store(true)
			err = errHostDown
		}
	}
	if errors.Is(err, errHostDown) && b.awaitHost(r.Context()) {
		err = b.forwarder.forward(w, r, b.host.address)
	}
	if err != nil {
		badGateway(w, r, err)
	}
}

func (b *Bridge) awaitHost(ctx context.Context) bool {
	if !b.admit(hostQueue) {
		return false
	}
	defer b.dismiss(hostQueue)
	ctx, cancel := context.WithTimeout(ctx, b.table.rules.Load().Routes.HoldTimeout.Duration)
	defer cancel()
	for b.host.probe(ctx); b.host.down.Load() && !b.host.stopping.Load() && ctx.Err() == nil; b.host.probe(ctx) {
		time.Sleep(hostPoll)
	}
	return !b.host.down.Load()
}

func (h *host) probe(ctx context.Context) {
	if !h.probing.TryLock() {
		return
	}
	defer h.probing.Unlock()
	if h.down.Load() && h.isHealthy(ctx) {
		time.Sleep(hostLoadTime)
		h.down.Store(false)
	}
}

// StopWaitingForHost answers the requests that wait for the host to restart, and holds no more.
func (b *Bridge) StopWaitingForHost() { b.host.stopping.Store(true) }

// HostIsHealthy reports whether Fission's own router container answers its health check in time.
func (b *Bridge) HostIsHealthy(ctx context.Context) bool { return b.host.isHealthy(ctx) }

func (h *host) isHealthy(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+h.address+HealthPath, nil)
	if err != nil {
		return false
	}
	response, err := healthClient.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}
