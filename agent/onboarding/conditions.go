package onboarding

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"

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
	writer := r.Conditions
	if condition.Find(namespace, condition.ExecutorPod).Type != "" {
		// The shard pod reports on the shard.
		writer.Owns = slices.DeleteFunc(slices.Clone(writer.Owns), func(kind corev1.NamespaceConditionType) bool { return kind == condition.Shard(fission.Executor) })
	}
	changed, err := writer.Write(ctx, namespace, conditions...)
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
