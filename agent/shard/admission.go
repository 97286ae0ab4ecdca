package shard

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/report"
)

const (
	// After a sidecar restart, shards that were waiting for memory wait until headStart after the last running one returns.
	headStart = 5 * time.Second
)

// restoreWaitingState reads from the namespace's condition whether it was waiting for memory before the sidecar
// restarted. The other namespaces get their shards first, so a restart does not change which are served.
func (s *Supervisor) restoreWaitingState(e *entry, namespace *corev1.Namespace, hasWork bool) {
	now := time.Now()
	last := condition.Find(namespace, condition.Shard(s.options.Component))
	wasWaiting := last.Reason == reasons.MemoryBudgetExhausted
	if wasWaiting {
		e.refusedAt, e.wasWaiting = last.LastTransitionTime.Time, true
	}
	if len(s.entries) == 0 || (!wasWaiting && hasWork && now.Before(s.headStartEnds)) {
		s.headStartEnds = now.Add(headStart)
	}
}

// admit starts a wanted shard if the budget has room, and otherwise refuses it.
func (s *Supervisor) admit(e *entry) {
	mustWait := e.wasWaiting && time.Now().Before(s.headStartEnds)
	if !mustWait && s.used()+e.countedMemory() <= s.budget() {
		e.refusedAt, e.wasWaiting = time.Time{}, false
		if report.ReasonOf(e.failure, "") == reasons.MemoryBudgetExhausted {
			s.setFailure(e, nil)
		}
		s.startRunner(e)
	} else if report.ReasonOf(e.failure, "") != reasons.MemoryBudgetExhausted {
		if !e.wasWaiting {
			e.refusedAt = time.Now()
		}
		s.setFailure(e, s.budgetExhausted())
	}
}

func (s *Supervisor) budgetExhausted() error {
	fix := "raise shards.memoryBudget"
	if s.budget() < s.options.Limits.MemoryBudget.Value() {
		fix = "raise the sidecar's memory limit (it is too low for shards.memoryBudget)"
	}
	return report.Problemf(reasons.MemoryBudgetExhausted,
		"The %s shards of other namespaces fill the memory budget of %s. This shard starts when memory is available. To make room, %s.",
		s.options.Component.Name, quantity(s.budget()), fix)
}

// admitRefused retries the shards that are waiting for memory, longest wait first.
func (s *Supervisor) admitRefused() {
	var refused []*entry
	for e := range s.active {
		if e.runner == nil {
			refused = append(refused, e)
		}
	}
	slices.SortFunc(refused, func(a, b *entry) int { return a.refusedAt.Compare(b.refusedAt) })
	for _, e := range refused {
		s.reconcile(e)
	}
}
