package timer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/notify"
	"nswatcher/internal/report"
)

const (
	// step is the least time between rounds, each of which writes the record at most once.
	step = 250 * time.Millisecond
	// patience is how long ticks wait for the write that records them.
	patience = 500 * time.Millisecond
	// longestSleep bounds the effect of a clock that is set forward.
	longestSleep = time.Minute
	// handover is how long the end of a term waits to learn whether its last calls are refused, and again for its last write.
	handover = time.Second
)

// source is the cluster as the scheduler sees it.
type source interface {
	// awaitSynced returns false if ctx ends before all namespaces and triggers are known.
	awaitSynced(ctx context.Context) bool
	namespaces() []string
	triggersIn(namespace string) []trigger
}

type callFunc func(ctx context.Context, term heartbeat.Term, k tick) outcome

// scheduler works in rounds: it takes the due ticks, records that they are sent, and only then sends them.
type scheduler struct {
	source  source
	store   store
	call    callFunc
	reports *reports
	calls   atomic.Int64
	changed notify.Signal

	mu sync.Mutex
	// table is nil between terms.
	table *timetable
	// isUnrecorded is true after a change that a successor must know of.
	isUnrecorded bool
}

func newScheduler(from source, records store, call callFunc, reporter report.Reporter) *scheduler {
	return &scheduler{source: from, store: records, call: call, reports: newReports(reporter)}
}

// lead fires triggers until ctx ends. Running calls go on after that.
func (s *scheduler) lead(ctx context.Context, term heartbeat.Term) {
	records := &journal{store: s.store, term: term}
	inherited := records.inherit(ctx)
	if ctx.Err() != nil {
		return
	}
	writing, stopWriting := context.WithCancel(context.WithoutCancel(ctx))
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stopWriting()
	writer.Go(func() { records.run(writing) })

	// A term that sends nothing must pass the record on too.
	records.put(inherited, patience)
	if !s.begin(ctx, inherited) {
		return
	}
	for ctx.Err() == nil {
		began, changed := now(), s.changed.Next()
		wake := s.round(ctx, records)
		sleep(ctx, began.Truncate(step).Add(step), nil)
		sleep(ctx, wake, changed)
	}
	s.awaitCalls(handover)
	records.put(s.end(), handover)
}

func (s *scheduler) begin(ctx context.Context, inherited record) bool {
	if !s.source.awaitSynced(ctx) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	triggers := map[string][]trigger{}
	for _, namespace := range s.source.namespaces() {
		triggers[namespace] = s.source.triggersIn(namespace)
	}
	var missed []miss
	s.table, missed = resume(inherited, triggers, now())
	s.isUnrecorded = true
	s.reports.missed(ctx, missed, whileNoTimerRan)
	return true
}

func (s *scheduler) end() record {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.table.record()
	s.table = nil
	return last
}

// refresh takes up a change to a namespace or its triggers.
func (s *scheduler) refresh(ctx context.Context, namespace string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.table == nil {
		return
	}
	hasNewSchedule, removed := s.table.set(namespace, s.source.triggersIn(namespace), now())
	for _, uid := range removed {
		s.reports.forget(ctx, uid)
	}
	if hasNewSchedule {
		s.isUnrecorded = true // Under an older record, the new schedule's past ticks would look missed.
		s.changed.Broadcast()
	}
}

func (s *scheduler) round(ctx context.Context, records *journal) (wake time.Time) {
	s.mu.Lock()
	ticks, missed := s.table.take(now())
	mustRecord := s.isUnrecorded || len(ticks) > 0 || len(missed) > 0
	current, wake := s.table.record(), s.table.wake(now().Add(longestSleep))
	s.isUnrecorded = false
	s.mu.Unlock()

	if mustRecord {
		records.put(current, patience)
	}
	for _, k := range ticks {
		s.calls.Add(1)
		go s.send(context.WithoutCancel(ctx), records.term, k)
	}
	s.reports.missed(ctx, missed, behindEarlierTicks)
	return wake
}

func (s *scheduler) send(ctx context.Context, term heartbeat.Term, k tick) {
	delay := now().Sub(k.at)
	result := s.call(ctx, term, k)
	s.reports.attempted(ctx, k, delay, result)

	s.mu.Lock()
	k.finish(result.isRefused, now())
	s.isUnrecorded = s.isUnrecorded || result.isRefused
	if result.isRefused && s.table == nil {
		s.reports.missed(ctx, []miss{{trigger: k.trigger, first: k.at, count: 1}}, refusedAfterHandover)
	}
	s.mu.Unlock()
	s.calls.Add(-1)
	s.changed.Broadcast()
}

func (s *scheduler) awaitCalls(timeout time.Duration) {
	s.changed.AwaitFor(context.Background(), timeout, func() bool { return s.calls.Load() == 0 })
}

// now has no monotonic reading, because schedules follow the wall clock.
func now() time.Time { return time.Now().Round(0) }

func sleep(ctx context.Context, until time.Time, interrupt <-chan struct{}) {
	select {
	case <-time.After(time.Until(until)):
	case <-interrupt:
	case <-ctx.Done():
	}
}
