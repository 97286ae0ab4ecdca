package lifecycle

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// hasCopiedConditions matters because FissionProvisioned proves that a namespace has had the label, and a backup tool can
// restore it into another namespace.
func hasCopiedConditions(namespace *corev1.Namespace) bool {
	provisioned := condition.Find(namespace, condition.Provisioned)
	if provisioned.Type == "" {
		return false
	}
	if uid := condition.RecordOf(namespace).NamespaceUID; uid != "" {
		return uid != namespace.UID
	}
	// Without a UID, use managedFields to see who wrote the condition. A restored entry is older than the namespace. The
	// condition's own timestamp is the last resort, because it comes from a different clock.
	if !slices.ContainsFunc(namespace.ManagedFields, ownsProvisioned) {
		return provisioned.LastTransitionTime.Before(&namespace.CreationTimestamp)
	}
	return !slices.ContainsFunc(namespace.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return ownsProvisioned(entry) && entry.Manager == names.Sidecar(fission.Executor.Name) && !entry.Time.Before(&namespace.CreationTimestamp)
	})
}

func ownsProvisioned(entry metav1.ManagedFieldsEntry) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(condition.Provisioned))
}

// trimManagedFields keeps only what hasCopiedConditions reads.
func trimManagedFields(namespace *corev1.Namespace) {
	if condition.RecordOf(namespace).NamespaceUID != "" {
		namespace.ManagedFields = nil
	}
	namespace.ManagedFields = slices.DeleteFunc(namespace.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return !ownsProvisioned(entry) })
}

// withoutCopiedConditions keeps the conditions that report a fault. They do not prove that the
// namespace is served, and the sidecars that own them need to see them.
func withoutCopiedConditions(namespace *corev1.Namespace) *corev1.Namespace {
	namespace = namespace.DeepCopy()
	namespace.Status.Conditions = slices.DeleteFunc(namespace.Status.Conditions, func(c condition.Condition) bool {
		return c.Type == condition.Provisioned || (condition.IsOurs(c) && c.Status == corev1.ConditionTrue)
	})
	return namespace
}
