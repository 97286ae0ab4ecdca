package onboarding

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/report"
	"nswatcher/queue"
)

func (r *role) removeCopiedConditions(ctx context.Context, namespace *corev1.Namespace) error {
	if !r.allowRepair(namespace) {
		return nil
	}
	removed, err := r.removeConditions(ctx, namespace, condition.IsOurs)
	if removed {
		r.Reporter.Normal(ctx, report.About(namespace), reasons.CopiedConditionsRemoved,
			"Removed the Fission conditions, which were copied or restored from another namespace. Only the label "+r.Live.Get().Selector+" makes this one managed.")
	}
	return err
}

// claimObjects marks older or restored objects as belonging to their namespace. It has its own
// queue, so that shards and onboardings do not wait for it after an upgrade.
func (r *role) claimObjects(ctx context.Context) error {
	r.unclaimed.Run(ctx, 1, func(ctx context.Context, item queue.Item) error {
		namespace, phase := r.Namespaces.Get(item.Name)
		if !r.Lease.IsLeader() || !phase.IsActive() || !r.Namespaces.IsSelected(namespace) {
			return nil
		}
		return r.backend.Claim(ctx, namespace)
	})
	return nil
}
