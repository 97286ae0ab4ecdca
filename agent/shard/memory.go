package shard

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

const (
	patrolInterval = 500 * time.Millisecond
	// leastMemory is what a shard is counted as until it has grown past it.
	leastMemory = 14 << 20
	// Of the container's memory limit, ownShare is kept from the budget for the sidecar itself, up to ownBytes.
	ownShare = 4
	ownBytes = 256 << 20
)

func (sl *slot) weight() int64 { return max(sl.memory, leastMemory) }

// used counts the shards that are being stopped as gone: they are, within killAfter.
func (s *Supervisor) used() (bytes int64) {
	for sl := range s.active {
		if sl.life != nil && !sl.life.ending {
			bytes += sl.weight()
		}
	}
	return bytes
}

// SetLimits puts other limits in force. A lower budget stops no shard that is in use.
func (s *Supervisor) SetLimits(limits settings.Shards) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if shorter := s.options.Limits.SleepAfter.Duration - limits.SleepAfter.Duration; shorter != 0 {
		for sl := range s.active {
			sl.awakeUntil = sl.awakeUntil.Add(-shorter)
		}
	}
	s.options.Limits = limits
}

func (s *Supervisor) reserve() int64 { return min(s.options.MemoryLimit/ownShare, ownBytes) }

// budget is what admits shards. Those that run may grow past it.
func (s *Supervisor) budget() int64 {
	if s.options.MemoryLimit == 0 {
		return s.options.Limits.MemoryBudget.Value()
	}
	return min(s.options.Limits.MemoryBudget.Value(), s.options.MemoryLimit-s.reserve())
}

// nearLimit reports whether the kernel is about to kill the container, with every shard in it.
func (s *Supervisor) nearLimit() bool {
	return s.options.MemoryLimit > 0 && s.used() > s.options.MemoryLimit-s.reserve()/2
}

func (s *Supervisor) capOf(sl *slot) int64 {
	var own int64
	if s.options.CapOf != nil {
		own = s.options.CapOf(sl.namespace.Name)
	}
	return cmp.Or(own, s.options.Limits.MemoryCap.Value())
}

func quantity(bytes int64) *resource.Quantity { return resource.NewQuantity(bytes, resource.BinarySI) }

// patrol measures the shards, enforces their caps, and lets idle shards sleep.
func (s *Supervisor) patrol() {
	measured := map[*process]int64{}
	for _, p := range s.processes() {
		if bytes, ok := p.privateMemory(); ok {
			measured[p] = bytes
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for sl := range s.active {
		if sl.life == nil {
			continue
		}
		if bytes, ok := measured[sl.life.process]; ok {
			sl.memory = bytes
			s.enforceCap(sl)
		}
		if report.ReasonOf(sl.failure, "") == ReasonOverCap && s.capOf(sl) > sl.outgrown {
			sl.life.hurry()
		}
		s.settle(sl)
	}
	s.makeRoom(0)
	for s.nearLimit() {
		// The last resort. It keeps its measured weight, and so is not admitted again until that fits.
		s.largest().end()
	}
	s.admitRefused()
	s.updateGauges()
}

func (s *Supervisor) enforceCap(sl *slot) {
	if limit := s.capOf(sl); sl.memory > limit {
		sl.serving, sl.outgrown = nil, limit
		sl.life.process.stop(report.Problemf(ReasonOverCap,
			"The %s shard outgrew its cap of %s. It caches this namespace's Fission objects and function pods: remove some, or raise shards.memoryCap or the namespace's annotation %s.",
			s.options.Component.Name, quantity(limit), settings.MemoryCapAnnotation))
	}
}

func (s *Supervisor) largest() (largest *slot) {
	for sl := range s.active {
		if sl.life != nil && !sl.life.ending && (largest == nil || sl.memory > largest.memory) {
			largest = sl
		}
	}
	return largest
}

func (s *Supervisor) processes() (running []*process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sl := range s.active {
		if sl.life != nil && sl.life.process != nil {
			running = append(running, sl.life.process)
		}
	}
	return running
}
