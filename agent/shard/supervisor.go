// Package shard runs one stock Fission process, called a shard, for each namespace that needs one.
// The sidecar's role (executor or worker) tells the Supervisor which namespaces may have a shard.
// The Supervisor starts and restarts the processes, stops idle ones, and enforces the memory limits.
package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/notify"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

const (
	// linger lets a shard clean up after its last object, or wait for a likely request, before it sleeps.
	linger = 10 * time.Second
)

// Options describes the shards of one component.
type Options struct {
	Component fission.Component
	// Command and Env are those of the Fission container.
	Command []string
	Env     []string
	Limits  settings.Shards
	// MemoryLimit is that of the container, or zero if there is none.
	MemoryLimit int64
	// CapOf, if set, gives a namespace's own memory cap, or zero.
	CapOf func(namespace string) int64
	// PortFlag and HealthPath are set for a component that listens.
	PortFlag   string
	HealthPath string
	// Prepare, if set, is called before each start. ctx ends when that process has exited.
	Prepare  func(ctx context.Context, instance *Instance) error
	Reporter report.Reporter
	// Changed is called when a namespace's Failure changes. It must not block.
	Changed func(namespace string)
}

// RunPolicy says when a namespace's shard runs.
type RunPolicy bool

// The policies.
const (
	// OnRequest starts the shard for a request and lets it sleep afterwards.
	OnRequest RunPolicy = false
	// Always keeps it running.
	Always RunPolicy = true
)

// Supervisor starts, restarts and stops the shards of one component.
type Supervisor struct {
	options Options
	ports   ports

	mu      sync.Mutex
	entries map[string]*entry
	// active holds the few entries that have a process or are waiting for memory.
	active map[*entry]struct{}
	// changed wakes waiting Acquire calls.
	changed notify.Signal
	closed  bool
	// headStartEnds is when namespaces that were waiting before a restart may be admitted.
	headStartEnds time.Time
	// starting counts the start permits in use.
	starting      int
	waitingStarts []startRequest
}

// entry is the state of a namespace that may have a shard.
type entry struct {
	namespace  *corev1.Namespace
	disallowed bool
	policy     RunPolicy
	requests   int
	awakeUntil time.Time
	// runner is set from admission until the last process has exited.
	runner *runner
	// serving is set while the process is ready and not being stopped.
	serving   *Instance
	failure   error
	refusedAt time.Time
	// wasWaiting is set if the namespace was waiting for memory before the sidecar restarted.
	wasWaiting bool
	memory     int64
	// exceededCap is the memory cap at which the shard was last stopped.
	exceededCap int64
	restarts    int
}

// New creates a Supervisor. The caller must call Run.
func New(options Options) *Supervisor {
	return &Supervisor{options: options, entries: map[string]*entry{}, active: map[*entry]struct{}{}}
}

// Allow lets a provisioned namespace have a shard, until Stop.
func (s *Supervisor) Allow(namespace *corev1.Namespace, policy RunPolicy) {
	s.mu.Lock()
	if old := s.entries[namespace.Name]; old != nil && (old.disallowed || old.namespace.UID != namespace.UID) {
		s.mu.Unlock()
		s.Stop(namespace.Name)
		s.mu.Lock()
	}
	defer s.mu.Unlock()
	e := s.entries[namespace.Name]
	if e == nil {
		e = &entry{}
		s.restoreWaitingState(e, namespace, policy)
		s.entries[namespace.Name] = e
		s.changed.Broadcast()
	}
	if e.policy == Always && policy == OnRequest {
		e.stayAwake(min(linger, s.options.Limits.SleepAfter.Duration))
	}
	e.namespace, e.policy = namespace, policy
	s.reconcile(e)
}

// Stop undoes Allow, and returns once the shard's process has exited.
func (s *Supervisor) Stop(namespace string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[namespace]
	if e == nil {
		return
	}
	e.disallowed = true
	s.changed.Broadcast()
	s.reconcile(e)
	if e.runner != nil {
		done := e.runner.done
		s.mu.Unlock()
		<-done
		s.mu.Lock()
	}
	if s.entries[namespace] == e {
		delete(s.entries, namespace)
	}
}

// StopAll is Stop for every namespace.
func (s *Supervisor) StopAll() {
	s.mu.Lock()
	namespaces := slices.Collect(maps.Keys(s.entries))
	s.mu.Unlock()
	var stopping sync.WaitGroup
	for _, namespace := range namespaces {
		stopping.Go(func() { s.Stop(namespace) })
	}
	stopping.Wait()
}

// TryAcquire is Acquire for a shard that is serving now.
func (s *Supervisor) TryAcquire(namespace string) (*Instance, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[namespace]
	if e == nil || e.serving == nil {
		return nil, false
	}
	e.requests++
	return e.serving, true
}

// Acquire wakes the namespace's shard and waits until it is allowed and ready. The shard does not
// sleep before Release. A namespace that is refused for memory gets its error at once.
func (s *Supervisor) Acquire(ctx context.Context, namespace string) (*Instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		failure := fmt.Errorf("namespace %s is not provisioned", namespace)
		if e := s.entries[namespace]; e != nil && !e.disallowed {
			// Count the request while it waits, so that the shard is not put to sleep.
			e.requests++
			s.reconcile(e)
			for e.serving == nil && !e.disallowed && !IsRefusedForMemory(e.failure) && ctx.Err() == nil {
				s.awaitChange(ctx)
			}
			if e.serving != nil {
				return e.serving, nil
			}
			s.endRequest(e)
			if IsRefusedForMemory(e.failure) {
				return nil, e.failure
			}
			if !e.disallowed {
				failure = cmp.Or(e.failure, fmt.Errorf("the %s shard of namespace %s is still starting", s.options.Component.Name, namespace))
			}
		}
		if ctx.Err() != nil {
			return nil, errors.Join(failure, context.Cause(ctx))
		}
		if e := s.entries[namespace]; e == nil || e.disallowed {
			s.awaitChange(ctx)
		}
	}
}

// IsRefusedForMemory reports whether a shard is kept from running by the memory budget or its cap.
func IsRefusedForMemory(failure error) bool {
	reason := report.ReasonOf(failure, "")
	return reason == reasons.MemoryBudgetExhausted || reason == reasons.ShardOverMemoryCap
}

// awaitChange releases the lock while it waits.
func (s *Supervisor) awaitChange(ctx context.Context) {
	changed := s.changed.Next()
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
}

func (s *Supervisor) release(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endRequest(e)
}

func (s *Supervisor) endRequest(e *entry) {
	e.requests--
	e.stayAwake(s.options.Limits.SleepAfter.Duration)
}

// Failure is the report.Problem that keeps a wanted shard from serving, or nil.
func (s *Supervisor) Failure(namespace string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[namespace]; e != nil {
		return e.failure
	}
	return nil
}

// Conditions returns one condition while the namespace's shard is failing, and otherwise none.
func (s *Supervisor) Conditions(namespace string) []condition.Condition {
	failure := s.Failure(namespace)
	if failure == nil {
		return nil
	}
	return []condition.Condition{condition.False(condition.Shard(s.options.Component), report.ReasonOf(failure, reasons.ShardFailed), failure.Error())}
}

// Run monitors the shards until ctx ends, then stops them all and waits for them.
func (s *Supervisor) Run(ctx context.Context) {
	if prometheus.Register(tenantMetrics{s}) == nil {
		defer prometheus.Unregister(tenantMetrics{s})
	}
	ticker := time.NewTicker(monitorInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			s.monitor()
		case <-ctx.Done():
		}
	}

	s.mu.Lock()
	s.closed = true
	var stopping []*runner
	for e := range s.active {
		s.reconcile(e)
		if e.runner != nil {
			stopping = append(stopping, e.runner)
		}
	}
	s.mu.Unlock()
	for _, r := range stopping {
		<-r.done
	}
}

// reconcile starts or stops one entry's shard as needed. The caller holds the lock.
func (s *Supervisor) reconcile(e *entry) {
	wanted := !s.closed && !e.disallowed && (e.policy == Always || e.requests > 0 || time.Now().Before(e.awakeUntil))
	switch {
	case wanted && e.runner == nil:
		s.active[e] = struct{}{}
		s.admit(e)
	case !wanted && e.runner != nil:
		e.stop()
	case !wanted:
		delete(s.active, e)
		e.memory, e.wasWaiting = 0, false
		s.setFailure(e, nil)
	}
}

func (s *Supervisor) setFailure(e *entry, failure error) {
	if failure == nil && e.failure == nil {
		return
	}
	e.failure = failure
	s.changed.Broadcast()
	s.options.Changed(e.namespace.Name)
}

func (e *entry) stayAwake(d time.Duration) {
	if until := time.Now().Add(d); until.After(e.awakeUntil) {
		e.awakeUntil = until
	}
}

// stop stops the shard's process. A request that arrives now waits for the next process.
func (e *entry) stop() {
	e.serving = nil
	e.runner.stopping = true
	e.runner.cancel()
}
