package shard

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
)

const (
	// evictableAfter is how long a shard that holds nothing must be unused before it makes room.
	evictableAfter = 2 * time.Second
	// headStart is how long, after a restart, the last shard that was running has to come back before any that was waiting.
	headStart = 5 * time.Second
)

// recall reads, from the condition that an earlier process wrote, whether a new slot was waiting for room.
// Those that were not get their shards back first, so a restart does not change who is served.
func (s *Supervisor) recall(sl *slot, namespace *corev1.Namespace, demand Demand) {
	now := time.Now()
	last := condition.Find(namespace, condition.Shard(s.options.Component))
	wasWaiting := last.Reason == ReasonBudgetExhausted
	if wasWaiting {
		sl.refusedAt, sl.wasWaiting = last.LastTransitionTime.Time, true
	}
	if len(s.slots) == 0 || (!wasWaiting && demand == Always && now.Before(s.headStartEnds)) {
		s.headStartEnds = now.Add(headStart)
	}
}

// admit starts a wanted shard if the budget has room or room can be made, and otherwise refuses it.
func (s *Supervisor) admit(sl *slot) {
	yields := sl.wasWaiting && time.Now().Before(s.headStartEnds)
	if !yields && s.makeRoom(sl.weight()) {
		sl.refusedAt, sl.wasWaiting = time.Time{}, false
		if report.ReasonOf(sl.failure, "") == ReasonBudgetExhausted {
			s.setFailure(sl, nil)
		}
		s.begin(sl)
	} else if report.ReasonOf(sl.failure, "") != ReasonBudgetExhausted {
		if !sl.wasWaiting {
			sl.refusedAt = time.Now()
		}
		s.setFailure(sl, s.budgetExhausted())
	}
}

func (s *Supervisor) budgetExhausted() error {
	cure := "raise shards.memoryBudget"
	if s.budget() < s.options.Limits.MemoryBudget.Value() {
		cure = "raise the sidecar's memory limit, which holds shards.memoryBudget down,"
	}
	if s.options.Component == fission.Executor {
		cure += " or shardPods.replicas"
	}
	return report.Problemf(ReasonBudgetExhausted,
		"The %s shards of other namespaces fill the memory budget of %s. This one starts when there is room; %s to make some.",
		s.options.Component.Name, quantity(s.budget()), cure)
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
// It never stops a shard that has pods, triggers or requests.
func (s *Supervisor) makeRoom(bytes int64) bool {
	idleSince := time.Now().Add(s.options.Limits.SleepAfter.Duration - evictableAfter)
	for s.used()+bytes > s.budget() {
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
