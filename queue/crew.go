package queue

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// patience is how long one name may occupy a worker. Past it, say behind a hanging
	// admission webhook, the work goes on aside and the worker takes the next name.
	patience = time.Second
	// turnsPerWorker caps the work in flight in each lane. When the API server is slow every turn
	// outlasts patience, and more of them would only slow it further.
	turnsPerWorker = 2
)

// crew counts the workers of one lane. Only the lane's dispatcher begins turns.
type crew struct {
	workers, occupied, inFlight atomic.Int64
	freed                       chan struct{}
}

func newCrew() *crew { return &crew{freed: make(chan struct{}, 1)} }

// staff sets the number of workers, unless resize has.
func (c *crew) staff(workers int) { c.workers.CompareAndSwap(0, int64(workers)) }

func (c *crew) resize(workers int) {
	c.workers.Store(int64(workers))
	c.wake()
}

// awaitWorker returns false if ctx ends first.
func (c *crew) awaitWorker(ctx context.Context) bool {
	for c.occupied.Load() >= c.workers.Load() || c.inFlight.Load() >= turnsPerWorker*c.workers.Load() {
		select {
		case <-c.freed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (c *crew) begin() (end func()) {
	c.occupied.Add(1)
	c.inFlight.Add(1)
	impatience := time.AfterFunc(patience, func() {
		c.occupied.Add(-1)
		c.wake()
	})
	return func() {
		if impatience.Stop() {
			c.occupied.Add(-1)
		}
		c.inFlight.Add(-1)
		c.wake()
	}
}

func (c *crew) wake() {
	select {
	case c.freed <- struct{}{}:
	default:
	}
}
