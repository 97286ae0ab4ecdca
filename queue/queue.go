// Package queue hands namespace names to workers, so that new work never waits behind retries.
package queue

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"
)

const (
	firstRetry = 50 * time.Millisecond
	// longestRetry bounds how long a namespace stays blocked after the block is lifted.
	longestRetry = 20 * time.Second
	// nudgeDelay keeps the events that a failing attempt causes from making a hot loop of it.
	nudgeDelay = 500 * time.Millisecond
)

// Item is one turn of work.
type Item struct {
	Name string
	// Since is when the name was added, or for a retry when its turn came.
	Since time.Time
	// Failures counts the attempts in a row that have failed.
	Failures int
}

// Handler does the work. After an error it is called again, later and later, without end.
type Handler func(ctx context.Context, item Item) error

// Queue has two lanes with workers of their own: one for fresh names, one for those that are failing.
// A name is never in two workers' hands.
type Queue struct {
	fresh   workqueue.TypedDelayingInterface[string]
	retries workqueue.TypedRateLimitingInterface[string]
	crews   [2]*crew

	mu    sync.Mutex
	since map[string]time.Time
	// again has a key for each name being worked on, true if it was wanted again meanwhile.
	again map[string]bool
}

// New names the lanes name and name_retry in the metrics.
func New(name string) *Queue {
	limiter := workqueue.NewTypedMaxOfRateLimiter(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, longestRetry),
		&workqueue.TypedBucketRateLimiter[string]{Limiter: rate.NewLimiter(20, 100)},
	)
	return &Queue{
		fresh:   workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{Name: name, MetricsProvider: metrics{}}),
		retries: workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[string]{Name: name + "_retry", MetricsProvider: metrics{}}),
		crews:   [2]*crew{newCrew(), newCrew()},
		since:   map[string]time.Time{},
		again:   map[string]bool{},
	}
}

// Add asks for a turn. Names that are already waiting are merged.
func (q *Queue) Add(name string) {
	if q.retries.NumRequeues(name) > 0 {
		q.retries.AddAfter(name, nudgeDelay)
		return
	}
	q.mu.Lock()
	if _, waiting := q.since[name]; !waiting {
		q.since[name] = time.Now()
	}
	q.mu.Unlock()
	q.fresh.Add(name)
}

// AddAfter asks for a turn later.
func (q *Queue) AddAfter(name string, delay time.Duration) { q.fresh.AddAfter(name, delay) }

// Run works with so many workers in each lane until ctx ends, and then waits for them.
// A lane never has more than twice as many turns in flight.
func (q *Queue) Run(ctx context.Context, workers int, handle Handler) {
	q.crews[0].staff(workers)
	q.crews[1].staff(workers)
	var running sync.WaitGroup
	for i, lane := range []workqueue.TypedInterface[string]{q.fresh, q.retries} {
		running.Go(func() { q.dispatch(ctx, lane, q.crews[i], handle, &running) })
	}
	<-ctx.Done()
	q.fresh.ShutDown()
	q.retries.ShutDown()
	running.Wait()
}

// SetWorkers changes the number of workers in each lane, and overrides the number given to Run.
func (q *Queue) SetWorkers(workers int) {
	q.crews[0].resize(workers)
	q.crews[1].resize(workers)
}

func (q *Queue) dispatch(ctx context.Context, lane workqueue.TypedInterface[string], c *crew, handle Handler, running *sync.WaitGroup) {
	for c.awaitWorker(ctx) {
		name, closed := lane.Get()
		if closed || ctx.Err() != nil {
			return
		}
		end := c.begin()
		running.Go(func() {
			defer end()
			defer lane.Done(name)
			q.turn(ctx, name, handle)
		})
	}
}

func (q *Queue) turn(ctx context.Context, name string, handle Handler) {
	item, claimed := q.claim(name)
	if !claimed {
		return
	}
	err := handle(ctx, item)
	if err == nil {
		q.retries.Forget(name)
	} else if ctx.Err() == nil {
		slog.Warn("attempt failed, and will be repeated", "namespace", name, "failures", item.Failures+1, "error", err)
		q.retries.AddRateLimited(name)
	}
	if q.release(name) {
		q.Add(name)
	}
}

func (q *Queue) claim(name string) (Item, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, busy := q.again[name]
	q.again[name] = busy
	if busy {
		return Item{}, false
	}
	since, waited := q.since[name]
	if !waited {
		since = time.Now()
	}
	delete(q.since, name)
	return Item{Name: name, Since: since, Failures: q.retries.NumRequeues(name)}, true
}

func (q *Queue) release(name string) (again bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	again = q.again[name]
	delete(q.again, name)
	return again
}
