package shard

import (
	"slices"
	"time"

	"nswatcher/internal/report"
)

const (
	patrolInterval = 500 * time.Millisecond
	// leastMemory is what a shard is counted as until it has grown past it.
	leastMemory = 14 << 20
	// evictableAfter is how long a shard that holds nothing must be unused before it makes room.
	evictableAfter = 2 * time.Second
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

// admit starts a wanted shard if the budget has room or room can be made, and otherwise refuses it.
func (s *Supervisor) admit(sl *slot) {
	if s.makeRoom(sl.weight()) {
		sl.refusedAt = time.Time{}
		if report.ReasonOf(sl.failure, "") == ReasonBudgetExhausted {
			s.setFailure(sl, nil)
		}
		s.begin(sl)
	} else if report.ReasonOf(sl.failure, "") != ReasonBudgetExhausted {
		sl.refusedAt = time.Now()
		s.setFailure(sl, report.Problemf(ReasonBudgetExhausted,
			"The %s shards of other namespaces fill the memory budget of %s. This one starts when there is room; raise shards.memoryBudget to make some.",
			s.options.Component.Name, &s.options.Limits.MemoryBudget))
	}
}

// admitRefused gives free room to those that have waited longest.
func (s *Supervisor) admitRefused() {
	var refused []*slot
	for sl := range s.active {
		if sl.life == nil {
			refused = append(refused, sl)
		}
	}
	slices.SortFunc(refused, func(a, b *slot) int { return a.refusedAt.Compare(b.refusedAt) })
	for _, sl := range refused {
		s.settle(sl)
	}
}

// makeRoom puts the longest unused shards to sleep early until so many bytes more would fit.
func (s *Supervisor) makeRoom(bytes int64) bool {
	idleSince := time.Now().Add(s.options.Limits.SleepAfter.Duration - evictableAfter)
	for s.used()+bytes > s.options.Limits.MemoryBudget.Value() {
		var idlest *slot
		for sl := range s.active {
			idle := sl.serving != nil && sl.demand == OnRequest && sl.users == 0 && sl.awakeUntil.Before(idleSince)
			if idle && (idlest == nil || sl.awakeUntil.Before(idlest.awakeUntil)) {
				idlest = sl
			}
		}
		if idlest == nil {
			return false
		}
		idlest.awakeUntil = time.Time{}
		idlest.end()
	}
	return true
}

// patrol measures the shards, enforces the cap and the budget, and lets idle shards sleep.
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
		s.settle(sl)
	}
	for !s.makeRoom(0) {
		// It keeps its measured weight, and so is not admitted again until that fits.
		s.largest().end()
	}
	s.admitRefused()
	s.updateGauges()
}

func (s *Supervisor) enforceCap(sl *slot) {
	if sl.memory > s.options.Limits.MemoryCap.Value() {
		sl.serving = nil
		sl.life.process.stop(report.Problemf(ReasonOverCap,
			"The %s shard outgrew its cap of %s. It caches this namespace's Pods, Secrets and ConfigMaps: remove some, or raise shards.memoryCap.",
			s.options.Component.Name, &s.options.Limits.MemoryCap))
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
