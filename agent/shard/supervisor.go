// Package shard runs one stock Fission process for each namespace that needs it.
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

	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

// Reasons of a failing shard's condition, and of the Events about shards.
const (
	ReasonStarted         = "ShardStarted"
	ReasonFailed          = "ShardFailed"
	ReasonOverCap         = "ShardOverMemoryCap"
	ReasonBudgetExhausted = "MemoryBudgetExhausted"
)

const (
	// linger lets a shard clean up after its last object, or wait for a likely request, before it sleeps.
	linger = 10 * time.Second
	// maxUncalled keeps a bulk apply of triggers from starting a shard in every namespace.
	maxUncalled = 4
)

// Options describes the shards of one component.
type Options struct {
	Component fission.Component
	// Command and Env are the host's.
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
	Prepare func(ctx context.Context, instance *Instance) error
	// Mute, if set, picks log lines to drop.
	Mute     func(line []byte) bool
	Reporter report.Reporter
	// Changed is told of a namespace whose Failure has changed. It must not block.
	Changed func(namespace string)
}

// Demand says when a namespace's shard runs.
type Demand bool

// The demands.
const (
	// OnRequest starts the shard for a request and lets it sleep afterwards.
	OnRequest Demand = false
	// Always keeps it running.
	Always Demand = true
)

// Supervisor starts, restarts and stops the shards of one component.
type Supervisor struct {
	options Options
	ports   ports

	mu    sync.Mutex
	slots map[string]*slot
	// active holds the slots that have a process or are refused one, which are few among all.
	active map[*slot]struct{}
	// changed is closed and replaced whenever a waiter might go on.
	changed chan struct{}
	closed  bool
	// headStartEnds is when namespaces that were waiting before a restart may be admitted.
	headStartEnds time.Time
	// starting counts the processes that have their turn to start.
	starting      int
	waitingStarts []startRequest
}

// slot is a namespace that may have a shard.
type slot struct {
	namespace  *corev1.Namespace
	forbidden  bool
	demand     Demand
	users      int
	awakeUntil time.Time
	// uncalled is set from Wake until a request.
	uncalled bool

	// life is set from admission until the last process has exited.
	life *life
	// serving is set while the process is ready and not being stopped.
	serving   *Instance
	failure   error
	refusedAt time.Time
	// wasWaiting is set if an earlier process had refused the namespace.
	wasWaiting bool
	memory     int64
	// outgrown is the cap that the shard was last stopped for.
	outgrown int64
	restarts int
}

// New makes a Supervisor, which needs Run.
func New(options Options) *Supervisor {
	return &Supervisor{options: options, slots: map[string]*slot{}, active: map[*slot]struct{}{}, changed: make(chan struct{})}
}

// Allow lets a provisioned namespace have a shard, until Stop.
func (s *Supervisor) Allow(namespace *corev1.Namespace, demand Demand) {
	s.mu.Lock()
	if old := s.slots[namespace.Name]; old != nil && (old.forbidden || old.namespace.UID != namespace.UID) {
		s.mu.Unlock()
		s.Stop(namespace.Name)
		s.mu.Lock()
	}
	defer s.mu.Unlock()
	sl := s.slots[namespace.Name]
	if sl == nil {
		sl = &slot{}
		s.recall(sl, namespace, demand)
		s.slots[namespace.Name] = sl
		s.broadcast()
	}
	if sl.demand == Always && demand == OnRequest {
		sl.stayAwake(min(linger, s.options.Limits.SleepAfter.Duration))
	}
	sl.namespace, sl.demand = namespace, demand
	s.settle(sl)
}

// Stop forbids the namespace a shard, and returns once its process is gone.
func (s *Supervisor) Stop(namespace string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sl := s.slots[namespace]
	if sl == nil {
		return
	}
	sl.forbidden = true
	s.broadcast()
	s.settle(sl)
	if sl.life != nil {
		over := sl.life.over
		s.mu.Unlock()
		<-over
		s.mu.Lock()
	}
	if s.slots[namespace] == sl {
		delete(s.slots, namespace)
	}
}

// StopAll is Stop for every namespace.
func (s *Supervisor) StopAll() {
	s.mu.Lock()
	namespaces := slices.Collect(maps.Keys(s.slots))
	s.mu.Unlock()
	var stopping sync.WaitGroup
	for _, namespace := range namespaces {
		stopping.Go(func() { s.Stop(namespace) })
	}
	stopping.Wait()
}

// Wake starts a shard ahead of a likely request, if few others wait so and half of the budget is still free.
func (s *Supervisor) Wake(namespace string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sl := s.slots[namespace]
	if sl == nil {
		return
	}
	if sl.life == nil {
		if s.uncalled() >= maxUncalled || 2*s.used() >= s.budget() {
			return
		}
		sl.uncalled = true
	}
	sl.stayAwake(min(linger, s.options.Limits.SleepAfter.Duration))
	s.settle(sl)
}

func (s *Supervisor) uncalled() (count int) {
	for sl := range s.active {
		if sl.uncalled && sl.demand == OnRequest {
			count++
		}
	}
	return count
}

// TryAcquire is Acquire for a shard that is serving now.
func (s *Supervisor) TryAcquire(namespace string) (*Instance, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sl := s.slots[namespace]
	if sl == nil || sl.serving == nil {
		return nil, false
	}
	sl.users++
	return sl.serving, true
}

// Acquire wakes the namespace's shard and waits until it is allowed and ready. The shard does not
// sleep before Release. A namespace that is refused for memory gets its error at once.
func (s *Supervisor) Acquire(ctx context.Context, namespace string) (*Instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		failure := fmt.Errorf("namespace %s is not provisioned", namespace)
		if sl := s.slots[namespace]; sl != nil && !sl.forbidden {
			// A waiting request is a user too, so the shard cannot fall asleep under it.
			sl.users++
			s.settle(sl)
			for sl.serving == nil && !sl.forbidden && !IsRefusedForMemory(sl.failure) && ctx.Err() == nil {
				s.awaitChange(ctx)
			}
			if sl.serving != nil {
				return sl.serving, nil
			}
			s.leave(sl)
			if IsRefusedForMemory(sl.failure) {
				return nil, sl.failure
			}
			if !sl.forbidden {
				failure = cmp.Or(sl.failure, fmt.Errorf("the %s shard of namespace %s is still starting", s.options.Component.Name, namespace))
			}
		}
		if ctx.Err() != nil {
			return nil, errors.Join(failure, context.Cause(ctx))
		}
		if sl := s.slots[namespace]; sl == nil || sl.forbidden {
			s.awaitChange(ctx)
		}
	}
}

// IsRefusedForMemory reports whether a shard is kept from running by the memory budget or its cap.
func IsRefusedForMemory(failure error) bool {
	reason := report.ReasonOf(failure, "")
	return reason == ReasonBudgetExhausted || reason == ReasonOverCap
}

// awaitChange lets go of the lock meanwhile.
func (s *Supervisor) awaitChange(ctx context.Context) {
	changed := s.changed
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
}

func (s *Supervisor) release(sl *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leave(sl)
}

func (s *Supervisor) leave(sl *slot) {
	sl.users--
	sl.uncalled = false
	sl.stayAwake(s.options.Limits.SleepAfter.Duration)
}

// Failure is the report.Problem that keeps a wanted shard from serving, or nil.
func (s *Supervisor) Failure(namespace string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sl := s.slots[namespace]; sl != nil {
		return sl.failure
	}
	return nil
}

// Run watches over memory and sleep until ctx ends, then stops every shard and waits for them.
func (s *Supervisor) Run(ctx context.Context) {
	if prometheus.Register(tenantMetrics{s}) == nil {
		defer prometheus.Unregister(tenantMetrics{s})
	}
	ticker := time.NewTicker(patrolInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			s.patrol()
		case <-ctx.Done():
		}
	}

	s.mu.Lock()
	s.closed = true
	var ending []*life
	for sl := range s.active {
		s.settle(sl)
		if sl.life != nil {
			ending = append(ending, sl.life)
		}
	}
	s.mu.Unlock()
	for _, l := range ending {
		<-l.over
	}
}

// settle brings one slot toward what is wanted of it. The caller holds the lock.
func (s *Supervisor) settle(sl *slot) {
	wanted := !s.closed && !sl.forbidden && (sl.demand == Always || sl.users > 0 || time.Now().Before(sl.awakeUntil))
	switch {
	case wanted && sl.life == nil:
		s.active[sl] = struct{}{}
		s.admit(sl)
	case !wanted && sl.life != nil:
		sl.end()
	case !wanted:
		delete(s.active, sl)
		sl.memory, sl.wasWaiting = 0, false
		s.setFailure(sl, nil)
	}
}

func (s *Supervisor) setFailure(sl *slot, failure error) {
	if failure == nil && sl.failure == nil {
		return
	}
	sl.failure = failure
	s.broadcast()
	s.options.Changed(sl.namespace.Name)
}

func (s *Supervisor) broadcast() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (sl *slot) stayAwake(d time.Duration) {
	if until := time.Now().Add(d); until.After(sl.awakeUntil) {
		sl.awakeUntil = until
	}
}

// end stops the slot's process. A request that comes now waits for the next one.
func (sl *slot) end() {
	sl.serving = nil
	sl.life.ending = true
	sl.life.cancel()
}
