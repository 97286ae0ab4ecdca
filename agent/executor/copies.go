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

	"nswatcher/agent/executor/placement"
	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/report"
	"nswatcher/queue"
)

// ownershipChecker is a Backend that can tell whether it created an object for this namespace, as opposed to a copy.
type ownershipChecker interface {
	HoldsOwn(namespace *corev1.Namespace) bool
}

// hasOwnObjects reports whether nswatcher created an object for this namespace, which proves
// that it has had the label. Copied or restored objects do not count.
func (r *role) hasOwnObjects(namespace *corev1.Namespace) bool {
	backend, ok := r.backend.(ownershipChecker)
	return r.provisioner.HoldsOwn(namespace) || (ok && backend.HoldsOwn(namespace))
}

// writeConditions writes FissionProvisioned, with the namespace's UID and the trace ID in its message, and the
// other conditions. It returns the conditions that have changed in more than those IDs.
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
	changed, err := writer.Write(ctx, namespace, conditions...)
	for i := range changed {
		if changed[i].Type == condition.Provisioned {
			changed[i].Message = provisioned.Message
		}
	}
	return slices.DeleteFunc(changed, func(c condition.Condition) bool {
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
		return nil // The watch will report the change, which triggers another reconcile.
	}
	if err != nil {
		return fmt.Errorf("removing the copied conditions of namespace %s: %w", namespace.Name, err)
	}
	r.Namespaces.Wrote(written)
	r.Reporter.Normal(ctx, report.About(namespace), reasonCopiedConditions,
		"Removed the Fission conditions, which were copied or restored from another namespace. Only the label "+r.Live.Get().Selector+" makes this one managed.")
	return nil
}

// claimObjects marks older or restored objects as belonging to their namespace. It has its own
// queue, so that shards and onboardings do not wait for it after an upgrade.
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
