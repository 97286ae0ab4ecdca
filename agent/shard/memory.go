package shard

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

const (
	monitorInterval = 500 * time.Millisecond
)

// minCountedMemory is the least that a shard counts against the budget. Tests raise it.
var minCountedMemory int64 = 14 << 20

func (e *entry) countedMemory() int64 { return max(e.memory, minCountedMemory) }

// used leaves out shards that are stopping, because they exit within killAfter.
func (s *Supervisor) used() (bytes int64) {
	for e := range s.active {
		if e.runner != nil && !e.runner.stopping {
			bytes += e.countedMemory()
		}
	}
	return bytes
}

// SetLimits applies new limits. Lowering the budget does not stop shards that are in use.
func (s *Supervisor) SetLimits(limits settings.Shards) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options.Limits = limits
}

// budget only limits which shards may start. Running shards may grow past it.
func (s *Supervisor) budget() int64 {
	return usage.BudgetWithin(s.options.Limits.MemoryBudget.Value(), s.options.MemoryLimit)
}

// nearLimit reports whether the kernel is about to kill the container, with every shard in it.
func (s *Supervisor) nearLimit() bool {
	return s.options.MemoryLimit > 0 && s.used() > s.options.MemoryLimit-usage.ReservedBytes(s.options.MemoryLimit)/2
}

func (s *Supervisor) capOf(e *entry) int64 {
	var own int64
	if s.options.CapOf != nil {
		own = s.options.CapOf(e.namespace.Name)
	}
	return cmp.Or(own, s.options.Limits.MemoryCap.Value())
}

func quantity(bytes int64) *resource.Quantity { return resource.NewQuantity(bytes, resource.BinarySI) }

// monitor measures the shards, enforces their caps, and puts idle shards to sleep.
func (s *Supervisor) monitor() {
	measured := map[*process]int64{}
	for _, p := range s.processes() {
		if bytes, ok := p.privateMemory(); ok {
			measured[p] = bytes
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for e := range s.active {
		if e.runner == nil {
			continue
		}
		if bytes, ok := measured[e.runner.process]; ok {
			e.memory = bytes
			s.enforceCap(e)
		}
		if report.ReasonOf(e.failure, "") == reasons.ShardOverMemoryCap && s.capOf(e) > e.exceededCap {
			e.runner.restartNow()
		}
		s.reconcile(e)
	}
	for s.nearLimit() {
		// As a last resort, stop the largest shard. It restarts only when its measured size fits.
		s.largest().stop()
	}
	s.admitRefused()
	s.updateGauges()
}

func (s *Supervisor) enforceCap(e *entry) {
	if limit := s.capOf(e); e.memory > limit {
		e.serving, e.exceededCap = nil, limit
		e.runner.process.stop(report.Problemf(reasons.ShardOverMemoryCap,
			"The %s shard exceeded its memory cap of %s. It caches this namespace's Fission objects. Remove some of them, or raise shards.memoryCap or the namespace's annotation %s.",
			s.options.Component.Name, quantity(limit), settings.MemoryCapAnnotation))
	}
}

func (s *Supervisor) largest() (largest *entry) {
	for e := range s.active {
		if e.runner != nil && !e.runner.stopping && (largest == nil || e.memory > largest.memory) {
			largest = e
		}
	}
	return largest
}

func (s *Supervisor) processes() (running []*process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for e := range s.active {
		if e.runner != nil && e.runner.process != nil {
			running = append(running, e.runner.process)
		}
	}
	return running
}
