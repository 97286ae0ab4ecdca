package onboarding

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

	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
)

// writeConditions writes FissionProvisioned and the other conditions, together with their record and the trace id.
// It returns the changes that deserve an Event.
func (r *role) writeConditions(ctx context.Context, namespace *corev1.Namespace, id trace.TraceID, record condition.Record,
	provisioned condition.Condition, others ...condition.Condition,
) ([]condition.Condition, error) {
	record.NamespaceUID = namespace.UID
	record.ServedByFission = r.Namespaces.IsStatic(namespace.Name) || r.Serving == fission.ByTenants || r.Serving == fission.ProvisionOnly
	provisioned.Message = condition.WithTrace(provisioned.Message, id)
	conditions := append([]condition.Condition{provisioned, condition.ForRecord(record)}, others...)
	if id.IsValid() {
		conditions = append(conditions, condition.ForTrace(id))
	}
	changed, err := r.Conditions.Write(ctx, namespace, conditions...)
	return slices.DeleteFunc(changed, func(c condition.Condition) bool {
		before := condition.Find(namespace, c.Type)
		isReworded := c.Status == corev1.ConditionTrue && before.Status == c.Status && before.Reason == c.Reason
		return isReworded || c.Type == condition.OnboardingTrace || c.Type == condition.Records
	}), err
}

// write sets this role's conditions, and records an Event for each one that has changed.
func (r *role) write(ctx context.Context, namespace *corev1.Namespace, id trace.TraceID, provisioned condition.Condition) error {
	changed, err := r.writeConditions(ctx, namespace, id, condition.Record{}, provisioned)
	r.Reporter.Conditions(ctx, namespace, changed)
	return err
}

// removeConditions needs a patch, because an apply does not remove what another field manager wrote.
// Its result, or the change that it has lost to, causes another reconcile.
func (r *role) removeConditions(ctx context.Context, namespace *corev1.Namespace, unwanted func(condition.Condition) bool) (removed bool, _ error) {
	kept, err := json.Marshal(slices.DeleteFunc(slices.Clone(namespace.Status.Conditions), unwanted))
	if err != nil {
		return false, err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"conditions":%s}}`, namespace.ResourceVersion, kept)
	written, err := r.Client.CoreV1().Namespaces().Patch(ctx, namespace.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: r.Conditions.Manager}, "status")
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("removing conditions of namespace %s: %w", namespace.Name, err)
	}
	r.Namespaces.Wrote(written)
	return true, nil
}
