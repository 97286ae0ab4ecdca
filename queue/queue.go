// Package queue is the work loop of the sidecars and the injector: a workqueue of names in which new work never waits behind retries. It has two lanes,
// each a client-go workqueue with its own workers. A sidecar's watches call Add, and the workers call the Handler
// that package sidecar passes to Run, which reconciles the namespace.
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
	// longestRetry is the maximum backoff. It limits how long a namespace stays blocked after the cause is fixed.
	longestRetry = 20 * time.Second
	// failingAddDelay delays Add for a failing name, so that the watch events from a failed attempt cause no hot loop.
	failingAddDelay = 500 * time.Millisecond
)

// Item describes one call of the Handler.
type Item struct {
	Name string
	// Since is when the name was added or, for a retry, when a worker picked it up.
	Since time.Time
	// Failures counts the attempts in a row that have failed.
	Failures int
}

// Handler reconciles one name. After an error it is retried with exponential backoff, indefinitely.
type Handler func(ctx context.Context, item Item) error

// Queue has two lanes, each with its own workers: one for new names, and one for names that
// are failing. Two workers never process the same name at once.
type Queue struct {
	name    string
	fresh   workqueue.TypedDelayingInterface[string]
	retries workqueue.TypedRateLimitingInterface[string]
	pools   [2]*workerPool

	mu    sync.Mutex
	since map[string]time.Time
	// dirty has a key for each name that is being processed. The value is true if the name came up again meanwhile.
	dirty map[string]bool
}

// New creates a Queue. In the metrics, its lanes are called name and name_retry.
func New(name string) *Queue {
	limiter := workqueue.NewTypedMaxOfRateLimiter(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, longestRetry),
		&workqueue.TypedBucketRateLimiter[string]{Limiter: rate.NewLimiter(20, 100)},
	)
	return &Queue{
		name:    name,
		fresh:   workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{Name: name, MetricsProvider: metrics{}}),
		retries: workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[string]{Name: name + "_retry", MetricsProvider: metrics{}}),
		pools:   [2]*workerPool{newWorkerPool(), newWorkerPool()},
		since:   map[string]time.Time{},
		dirty:   map[string]bool{},
	}
}

// Add queues a name. A name that is already waiting is not queued twice.
func (q *Queue) Add(name string) {
	if q.retries.NumRequeues(name) > 0 {
		q.retries.AddAfter(name, failingAddDelay)
		return
	}
	q.mu.Lock()
	if _, waiting := q.since[name]; !waiting {
		q.since[name] = time.Now()
	}
	q.mu.Unlock()
	q.fresh.Add(name)
}

// AddAfter queues a name after a delay.
func (q *Queue) AddAfter(name string, delay time.Duration) { q.fresh.AddAfter(name, delay) }

// Run processes names with the given number of workers in each lane until ctx ends, and then waits for
// them. A lane never has more than twice that number of handlers running.
func (q *Queue) Run(ctx context.Context, workers int, handle Handler) {
	q.pools[0].setDefaultSize(workers)
	q.pools[1].setDefaultSize(workers)
	var running sync.WaitGroup
	for i, lane := range []workqueue.TypedInterface[string]{q.fresh, q.retries} {
		running.Go(func() { q.dispatch(ctx, lane, q.pools[i], handle, &running) })
	}
	<-ctx.Done()
	q.fresh.ShutDown()
	q.retries.ShutDown()
	running.Wait()
}

// SetWorkers changes the number of workers in each lane, and overrides the number given to Run.
func (q *Queue) SetWorkers(workers int) {
	q.pools[0].resize(workers)
	q.pools[1].resize(workers)
}

func (q *Queue) dispatch(ctx context.Context, lane workqueue.TypedInterface[string], c *workerPool, handle Handler, running *sync.WaitGroup) {
	for c.awaitWorker(ctx) {
		name, closed := lane.Get()
		if closed || ctx.Err() != nil {
			return
		}
		end := c.begin()
		running.Go(func() {
			defer end()
			defer lane.Done(name)
			q.process(ctx, name, handle)
		})
	}
}

func (q *Queue) process(ctx context.Context, name string, handle Handler) {
	item, claimed := q.claim(name)
	if !claimed {
		return
	}
	err := handle(ctx, item)
	if err == nil {
		q.retries.Forget(name)
	} else if ctx.Err() == nil {
		slog.Warn("reconcile failed, and will be retried", "queue", q.name, "name", name, "failures", item.Failures+1, "error", err)
		q.retries.AddRateLimited(name)
	}
	if q.release(name) {
		q.Add(name)
	}
}

func (q *Queue) claim(name string) (Item, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, busy := q.dirty[name]
	q.dirty[name] = busy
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

func (q *Queue) release(name string) (dirty bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	dirty = q.dirty[name]
	delete(q.dirty, name)
	return dirty
}
