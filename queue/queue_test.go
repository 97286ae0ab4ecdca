package queue

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errBlocked = errors.New("blocked")

// running gives test a queue at work on a fake clock. The bubble also fails on any goroutine left behind.
func running(t *testing.T, workers int, handle Handler, test func(*testing.T, *Queue)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		q := New("test")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go q.Run(ctx, workers, handle)
		test(t, q)
	})
}

func TestAFreshNameDoesNotWaitBehindRetries(t *testing.T) {
	var waited atomic.Int64
	waited.Store(-1)
	running(t, 2, func(_ context.Context, item Item) error {
		if item.Name == "fresh" {
			waited.Store(int64(time.Since(item.Since)))
			return nil
		}
		if item.Failures > 0 {
			time.Sleep(900 * time.Millisecond)
		}
		return errBlocked
	}, func(t *testing.T, q *Queue) {
		for i := range 200 {
			q.Add(fmt.Sprint("failing-", i))
		}
		time.Sleep(10 * time.Second)
		q.Add("fresh")
		synctest.Wait()
		assert.Zero(t, waited.Load())
		t.Cleanup(func() { time.Sleep(time.Second) })
	})
}

func TestAHangingNameGivesUpItsWorker(t *testing.T) {
	var served atomic.Bool
	running(t, 1, func(ctx context.Context, item Item) error {
		if item.Name == "hangs" {
			<-ctx.Done()
		}
		served.Store(item.Name == "next")
		return nil
	}, func(t *testing.T, q *Queue) {
		q.Add("hangs")
		q.Add("next")
		time.Sleep(workerTimeout / 2)
		require.False(t, served.Load())
		time.Sleep(workerTimeout)
		assert.True(t, served.Load())
	})
}

func TestSlowReconcilesDoNotPileUp(t *testing.T) {
	var inFlight, done atomic.Int64
	running(t, 16, func(context.Context, Item) error {
		assert.LessOrEqual(t, inFlight.Add(1), int64(32))
		time.Sleep(30 * time.Second)
		inFlight.Add(-1)
		done.Add(1)
		return nil
	}, func(t *testing.T, q *Queue) {
		for i := range 600 {
			q.Add(fmt.Sprint(i))
		}
		time.Sleep(time.Hour)
		assert.EqualValues(t, 600, done.Load())
	})
}

func TestTheNumberOfWorkersChangesWhileRunning(t *testing.T) {
	var inFlight, done atomic.Int64
	running(t, 2, func(context.Context, Item) error {
		inFlight.Add(1)
		time.Sleep(workerTimeout / 2)
		inFlight.Add(-1)
		done.Add(1)
		return nil
	}, func(t *testing.T, q *Queue) {
		busyAfter := func(wait time.Duration) int64 {
			time.Sleep(wait)
			synctest.Wait()
			return inFlight.Load()
		}
		for i := range 50 {
			q.Add(fmt.Sprint(i))
		}
		assert.EqualValues(t, 2, busyAfter(0))
		q.SetWorkers(5)
		assert.EqualValues(t, 5, busyAfter(0), "more workers start at once")
		q.SetWorkers(1)
		assert.EqualValues(t, 5, busyAfter(0), "turns that have begun are finished")
		assert.EqualValues(t, 1, busyAfter(workerTimeout))
		time.Sleep(time.Minute)
		assert.EqualValues(t, 50, done.Load())
	})
}

func TestWorkersThatWereSetBeforeRunAreKept(t *testing.T) {
	c := newWorkerPool()
	c.resize(3)
	c.setDefaultSize(16)
	assert.EqualValues(t, 3, c.workers.Load())
}

func TestRetriesSlowDownAndNeverEnd(t *testing.T) {
	var attempts atomic.Int64
	running(t, 1, func(context.Context, Item) error { attempts.Add(1); return errBlocked }, func(t *testing.T, q *Queue) {
		q.Add("blocked")
		time.Sleep(time.Hour)
		before := attempts.Load()
		time.Sleep(10 * longestRetry)
		assert.EqualValues(t, 10, attempts.Load()-before)
	})
}

func TestEventsOfAFailingNameMakeNoHotLoop(t *testing.T) {
	var attempts atomic.Int64
	var queue atomic.Pointer[Queue]
	running(t, 1, func(_ context.Context, item Item) error {
		attempts.Add(1)
		queue.Load().Add(item.Name)
		return errBlocked
	}, func(t *testing.T, q *Queue) {
		queue.Store(q)
		q.Add("blocked")
		time.Sleep(100 * failingAddDelay)
		assert.Less(t, attempts.Load(), int64(110))
	})
}

func TestANameIsInOneHandAndItsLastChangeIsSeen(t *testing.T) {
	for seed := range uint64(20) {
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(seed, 0))
		busy, wanted, seen := map[string]bool{}, map[string]int{}, map[string]int{}
		running(t, 3, func(_ context.Context, item Item) error {
			mu.Lock()
			assert.False(t, busy[item.Name], "seed %d: %s is in two hands", seed, item.Name)
			busy[item.Name] = true
			version, fails, takes := wanted[item.Name], random.IntN(3) == 0, random.IntN(1500)
			mu.Unlock()
			time.Sleep(time.Duration(takes) * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			busy[item.Name] = false
			if fails {
				return errBlocked
			}
			seen[item.Name] = version
			return nil
		}, func(t *testing.T, q *Queue) {
			for range 100 {
				mu.Lock()
				name, pause := fmt.Sprint(random.IntN(5)), random.IntN(300)
				wanted[name]++
				mu.Unlock()
				q.Add(name)
				time.Sleep(time.Duration(pause) * time.Millisecond)
			}
			time.Sleep(time.Hour)
			mu.Lock()
			defer mu.Unlock()
			assert.Equal(t, wanted, seen, "seed %d", seed)
		})
	}
}
