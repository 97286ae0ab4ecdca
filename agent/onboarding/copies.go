package onboarding

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/report"
	"nswatcher/queue"
)

// removeCopiedConditions needs a patch, because an apply does not remove what another field manager wrote.
func (r *role) removeCopiedConditions(ctx context.Context, namespace *corev1.Namespace) error {
	if !r.allowRepair(namespace) {
		return nil
	}
	kept, err := json.Marshal(slices.DeleteFunc(slices.Clone(namespace.Status.Conditions), condition.IsOurs))
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"conditions":%s}}`, namespace.ResourceVersion, kept)
	written, err := r.Client.CoreV1().Namespaces().Patch(ctx, namespace.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: r.Conditions.Manager}, "status")
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // The watch will report the change, which triggers another reconcile.
	}
	if err != nil {
		return fmt.Errorf("removing the copied conditions of namespace %s: %w", namespace.Name, err)
	}
	r.Namespaces.Wrote(written)
	r.Reporter.Normal(ctx, report.About(namespace), reasons.CopiedConditionsRemoved,
		"Removed the Fission conditions, which were copied or restored from another namespace. Only the label "+r.Live.Get().Selector+" makes this one managed.")
	return nil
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
