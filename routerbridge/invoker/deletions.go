package invoker

import (
	"sync"
	"time"
)

const (
	// maxDeletions is how many deletions are remembered. A call during which more happen is left out of the metrics.
	maxDeletions = 4096
	// matchMargin covers a request that matched its route before a deletion, and reached the invoker after it.
	matchMargin = time.Second
)

// seriesKey selects metric series. In a deletion, an empty field matches everything.
type seriesKey struct{ namespace, function, path string }

type deletion struct {
	seriesKey
	at time.Time
}

// deletions remembers recently deleted metric series. A call that was in flight at the time would otherwise
// recreate them, and nothing would delete them again.
type deletions struct {
	mu     sync.RWMutex
	latest map[seriesKey]time.Time
	// queue has the oldest deletion first. forgotten is the time of the last one that was evicted from it.
	queue     []deletion
	forgotten time.Time
}

// add must come before the series are dropped.
func (d *deletions) add(deleted seriesKey) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.latest == nil {
		d.latest = map[seriesKey]time.Time{}
	}
	if len(d.queue) == maxDeletions {
		oldest := d.queue[0]
		d.queue, d.forgotten = d.queue[1:], oldest.at
		if d.latest[oldest.seriesKey].Equal(oldest.at) {
			delete(d.latest, oldest.seriesKey)
		}
	}
	now := time.Now()
	d.latest[deleted], d.queue = now, append(d.queue, deletion{deleted, now})
}

// unlessDeleted runs record, unless the call's namespace, function or path may have been deleted since it was matched.
func (d *deletions) unlessDeleted(of seriesKey, began time.Time, record func()) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	matched := began.Add(-matchMargin)
	if d.forgotten.After(matched) {
		return
	}
	for _, part := range [...]seriesKey{{namespace: of.namespace}, {namespace: of.namespace, function: of.function}, {namespace: of.namespace, path: of.path}} {
		if d.latest[part].After(matched) {
			return
		}
	}
	record()
}
