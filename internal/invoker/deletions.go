package invoker

import (
	"sync"
	"time"
)

const (
	// maxDeletions bounds the memory of deletions. A call that outlasts so many is left out of the metrics.
	maxDeletions = 4096
	// matchMargin covers a request that matched its route before a deletion, and reached the invoker after it.
	matchMargin = time.Second
)

// subject is what series are about. In a deletion, the fields that are empty match everything.
type subject struct{ namespace, function, path string }

type deletion struct {
	subject
	at time.Time
}

// deletions keeps the calls that were under way when their series were dropped from bringing them back for good.
type deletions struct {
	mu     sync.RWMutex
	latest map[subject]time.Time
	// queue has the oldest first. forgotten is the time of the last that has left it.
	queue     []deletion
	forgotten time.Time
}

// add must come before the series are dropped.
func (d *deletions) add(deleted subject) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.latest == nil {
		d.latest = map[subject]time.Time{}
	}
	if len(d.queue) == maxDeletions {
		oldest := d.queue[0]
		d.queue, d.forgotten = d.queue[1:], oldest.at
		if d.latest[oldest.subject].Equal(oldest.at) {
			delete(d.latest, oldest.subject)
		}
	}
	now := time.Now()
	d.latest[deleted], d.queue = now, append(d.queue, deletion{deleted, now})
}

// unlessDeleted runs record, unless the call's namespace, function or path may have been deleted since it was matched.
func (d *deletions) unlessDeleted(of subject, began time.Time, record func()) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	matched := began.Add(-matchMargin)
	if d.forgotten.After(matched) {
		return
	}
	for _, part := range [...]subject{{namespace: of.namespace}, {namespace: of.namespace, function: of.function}, {namespace: of.namespace, path: of.path}} {
		if d.latest[part].After(matched) {
			return
		}
	}
	record()
}
