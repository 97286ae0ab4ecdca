package queue

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// workerTimeout is how long one name may occupy a worker. After that, for example behind a hanging admission
	// webhook, the handler continues in the background and the worker takes the next name.
	workerTimeout = time.Second
	// maxInFlightPerWorker limits the running handlers in each lane. When the API server is slow, every handler
	// exceeds workerTimeout, and starting more of them would only slow it further.
	maxInFlightPerWorker = 2
)

// workerPool counts the workers of one lane. Only the lane's dispatch goroutine calls begin.
type workerPool struct {
	workers, occupied, inFlight atomic.Int64
	freed                       chan struct{}
}

func newWorkerPool() *workerPool { return &workerPool{freed: make(chan struct{}, 1)} }

// setDefaultSize sets the number of workers, unless resize has already set it.
func (c *workerPool) setDefaultSize(workers int) { c.workers.CompareAndSwap(0, int64(workers)) }

func (c *workerPool) resize(workers int) {
	c.workers.Store(int64(workers))
	c.wake()
}

// awaitWorker returns false if ctx ends first.
func (c *workerPool) awaitWorker(ctx context.Context) bool {
	for c.occupied.Load() >= c.workers.Load() || c.inFlight.Load() >= maxInFlightPerWorker*c.workers.Load() {
		select {
		case <-c.freed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (c *workerPool) begin() (end func()) {
	c.occupied.Add(1)
	c.inFlight.Add(1)
	timeout := time.AfterFunc(workerTimeout, func() {
		c.occupied.Add(-1)
		c.wake()
	})
	return func() {
		if timeout.Stop() {
			c.occupied.Add(-1)
		}
		c.inFlight.Add(-1)
		c.wake()
	}
}

func (c *workerPool) wake() {
	select {
	case c.freed <- struct{}{}:
	default:
	}
}
