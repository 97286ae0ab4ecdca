// Package shard runs one stock Fission process, called a shard, for each namespace that needs one.
// Package worker tells the Supervisor which namespaces may have a shard.
// The Supervisor starts and restarts the processes, stops idle ones, and enforces the memory limits.
package shard

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

// linger lets a shard clean up after its last object before it sleeps. Tests shorten it.
var linger = 10 * time.Second

// Options describes the shards of one component.
type Options struct {
	Component fission.Component
	// Command and Env are those of the Fission container.
	Command []string
	Env     []string
	Limits  settings.Shards
	// MemoryLimit is that of the container, or zero if there is none.
	MemoryLimit int64
	// Linger, if set, is how long a shard runs after its last work.
	Linger time.Duration
	// CapOf, if set, gives a namespace's own memory cap, or zero.
	CapOf func(namespace string) int64
	// Prepare, if set, is called before each start. ctx ends when that process has exited.
	Prepare  func(ctx context.Context, instance *Instance) error
	Reporter report.Reporter
	// Changed is called when a namespace's Failure changes, and when its shard has stopped. It must not block.
	Changed func(namespace string)
}

// Supervisor starts, restarts and stops the shards of one component.
type Supervisor struct {
	options Options
	ports   ports

	mu      sync.Mutex
	entries map[string]*entry
	// active holds the few entries that have a process or are waiting for memory.
	active map[*entry]struct{}
	closed bool
	// headStartEnds is when namespaces that were waiting before a restart may be admitted.
	headStartEnds time.Time
	// starting counts the start permits in use.
	starting      int
	waitingStarts []chan struct{}
}

// entry is the state of a namespace that may have a shard.
type entry struct {
	namespace  *corev1.Namespace
	disallowed bool
	hasWork    bool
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

// Allow lets a provisioned namespace have a shard, until Stop. The shard runs while it has work, and briefly after that.
func (s *Supervisor) Allow(namespace *corev1.Namespace, hasWork bool) {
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
		s.restoreWaitingState(e, namespace, hasWork)
		s.entries[namespace.Name] = e
	}
	if e.hasWork && !hasWork {
		e.awakeUntil = time.Now().Add(cmp.Or(s.options.Linger, linger))
	}
	e.namespace, e.hasWork = namespace, hasWork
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

// IsRunning is true from when a namespace's shard is admitted until its last process has exited.
func (s *Supervisor) IsRunning(namespace string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[namespace]
	return e != nil && e.runner != nil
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
	wanted := !s.closed && !e.disallowed && (e.hasWork || time.Now().Before(e.awakeUntil))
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
	s.options.Changed(e.namespace.Name)
}

func (e *entry) stop() {
	e.serving = nil
	e.runner.stopping = true
	e.runner.cancel()
}
