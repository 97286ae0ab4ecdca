package executor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/condition"
	"nswatcher/internal/placement"
	"nswatcher/internal/report"
	"nswatcher/queue"
)

// ownHolder is a Backend that can tell whether something of its own was made for this very namespace.
type ownHolder interface {
	HoldsOwn(namespace *corev1.Namespace) bool
}

// holdsOwn reports whether the namespace has an object that proves that it has had the label. A copy proves nothing.
func (r *role) holdsOwn(namespace *corev1.Namespace) bool {
	backend, ok := r.backend.(ownHolder)
	return r.provisioner.HoldsOwn(namespace) || (ok && backend.HoldsOwn(namespace))
}

// writeConditions writes FissionProvisioned, tied to the namespace and to its trace, with the other conditions.
// It returns those that have changed in more than these ties.
func (r *role) writeConditions(ctx context.Context, namespace *corev1.Namespace, id trace.TraceID, provisioned condition.Condition, others ...condition.Condition) ([]condition.Condition, error) {
	stored := sidecar.WithUID(provisioned, namespace.UID)
	stored.Message, provisioned.Message = condition.WithTrace(stored.Message, id), condition.WithTrace(provisioned.Message, id)
	conditions := append([]condition.Condition{stored}, others...)
	if id.IsValid() {
		conditions = append(conditions, condition.ForTrace(id))
	}
	writer := r.writer
	if placement.Of(namespace) != placement.Sidecar {
		writer.Owns = ownConditions // The shard pod reports on the shard.
	}
	news, err := writer.Write(ctx, namespace, conditions...)
	for i := range news {
		if news[i].Type == condition.Provisioned {
			news[i].Message = provisioned.Message
		}
	}
	return slices.DeleteFunc(news, func(c condition.Condition) bool {
		return c.Type == condition.OnboardingTrace || c == condition.Find(namespace, c.Type)
	}), err
}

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
	written, err := r.Client.CoreV1().Namespaces().Patch(ctx, namespace.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: r.Name()}, "status")
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // The watch will report the change, which brings another turn.
	}
	if err != nil {
		return fmt.Errorf("removing the copied conditions of namespace %s: %w", namespace.Name, err)
	}
	r.Namespaces.Wrote(written)
	r.Reporter.Normal(ctx, report.About(namespace), reasonCopiedConditions,
		"Removed the Fission conditions, which were copied or restored from another namespace. Only the label "+r.Live.Get().Selector+" makes this one managed.")
	return nil
}

// claimObjects works from a queue of its own, so that after an upgrade no shard and no onboarding waits for it.
func (r *role) claimObjects(ctx context.Context) error {
	r.unclaimed.Run(ctx, 1, func(ctx context.Context, item queue.Item) error {
		namespace, phase := r.Namespaces.Get(item.Name)
		if !r.Lease.Held() || (phase != sidecar.Managed && phase != sidecar.Static) || !r.Namespaces.IsSelected(namespace) {
			return nil
		}
		return r.provisioner.Claim(ctx, namespace)
	})
	return nil
}
