package routerbridge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"nswatcher/routerbridge/routes"
)

const (
	containerPoll = 50 * time.Millisecond
	// containerLoadTime lets a restarted Fission container load its triggers, because it reports healthy before it has them.
	// Fission's readiness probe waits equally long.
	containerLoadTime = time.Second
	// containerQueue is the key in Bridge.held for requests that wait for the Fission container. No namespace has that name.
	containerQueue = ""
)

var (
	errContainerDown = errors.New("its container is not running")
	// healthClient has the timeout of the kubelet's probes in Fission's chart.
	healthClient = &http.Client{
		Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
)

// fissionContainer is Fission's own router container.
type fissionContainer struct {
	address string
	// down is set from a refused connection until the container has loaded its routes again.
	down atomic.Bool
	// stopping is set when the pod is terminating, so the container will not restart.
	stopping atomic.Bool
	// probing lets one of the waiting requests probe for all.
	probing sync.Mutex
}

// passToContainer forwards a request to the Fission container, and holds it while that restarts.
// answersItself says that the request matches no function, so the answer is the platform's.
func (b *Bridge) passToContainer(w http.ResponseWriter, r *http.Request, answersItself bool) {
	err := errContainerDown
	if !b.container.down.Load() {
		if err = b.forwarder.forward(w, r, b.container.address, answersItself); neverSent(err) {
			b.container.down.Store(true)
			err = errContainerDown
		}
	}
	if errors.Is(err, errContainerDown) && b.awaitContainer(r.Context()) {
		err = b.forwarder.forward(w, r, b.container.address, answersItself)
	}
	if err != nil {
		badGateway(w, r, err)
	}
}

func (b *Bridge) awaitContainer(ctx context.Context) bool {
	if !b.startHolding(containerQueue) {
		return false
	}
	defer b.stopHolding(containerQueue)
	ctx, cancel := context.WithTimeout(ctx, b.table.Settings().HoldTimeout.Duration)
	defer cancel()
	for b.container.probe(ctx); b.container.down.Load() && !b.container.stopping.Load() && ctx.Err() == nil; b.container.probe(ctx) {
		time.Sleep(containerPoll)
	}
	return !b.container.down.Load()
}

func (c *fissionContainer) probe(ctx context.Context) {
	if !c.probing.TryLock() {
		return
	}
	defer c.probing.Unlock()
	if c.down.Load() && c.isHealthy(ctx) {
		time.Sleep(containerLoadTime)
		c.down.Store(false)
	}
}

// StopWaitingForContainer fails the requests that are waiting for the Fission container to restart, and stops holding new ones.
func (b *Bridge) StopWaitingForContainer() { b.container.stopping.Store(true) }

// ContainerIsHealthy reports whether Fission's own router container answers its health check in time.
func (b *Bridge) ContainerIsHealthy(ctx context.Context) bool { return b.container.isHealthy(ctx) }

func (c *fissionContainer) isHealthy(ctx context.Context) bool {
	status, _ := c.statusOf(ctx, routes.HealthPath, nil)
	return status == http.StatusOK
}

// TokenVerifier asks the Fission container at the address whether it accepts an Authorization header.
func TokenVerifier(address string) func(ctx context.Context, authorization string) (bool, error) {
	container := &fissionContainer{address: address}
	return func(ctx context.Context, authorization string) (bool, error) {
		// This path needs a token, and changes nothing.
		status, err := container.statusOf(ctx, routes.VersionPath, http.Header{"Authorization": {authorization}})
		if err == nil && status != http.StatusOK && status != http.StatusUnauthorized {
			err = fmt.Errorf("%s answered %d", routes.VersionPath, status)
		}
		return status == http.StatusOK, err
	}
}

func (c *fissionContainer) statusOf(ctx context.Context, path string, header http.Header) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.address+path, nil) //nolint:gosec // The address is the Fission container's.
	if err != nil {
		return 0, err
	}
	maps.Copy(request.Header, header)
	response, err := healthClient.Do(request) //nolint:gosec // As above.
	if err != nil {
		return 0, err
	}
	_ = response.Body.Close()
	return response.StatusCode, nil
}
