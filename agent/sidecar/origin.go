package sidecar

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
)

// The FissionProvisioned condition proves that a namespace has had the label, but a backup tool can restore it into
// another namespace. So its message includes the UID of the original namespace, just before the trace ID.
var uidPattern = regexp.MustCompile(` Namespace UID (\S+)\.$`)

// maxTextBytes leaves room for the UID, because condition.Writer truncates long messages.
const maxTextBytes = 950

// WithUID appends the namespace's UID to the condition's message, so that a copy can be detected.
func WithUID(c condition.Condition, uid types.UID) condition.Condition {
	if len(c.Message) > maxTextBytes {
		c.Message = strings.ToValidUTF8(c.Message[:maxTextBytes], "") + "…"
	}
	c.Message += " Namespace UID " + string(uid) + "."
	return c
}

// writtenFor returns the UID that WithUID added. It is empty if an earlier nswatcher version wrote the condition.
func writtenFor(c condition.Condition) types.UID {
	if match := uidPattern.FindStringSubmatch(condition.WithoutTrace(c.Message)); match != nil {
		return types.UID(match[1])
	}
	return ""
}

func hasCopiedConditions(namespace *corev1.Namespace) bool {
	provisioned := condition.Find(namespace, condition.Provisioned)
	if provisioned.Type == "" {
		return false
	}
	if uid := writtenFor(provisioned); uid != "" {
		return uid != namespace.UID
	}
	// Without a UID, use managedFields to see who wrote the condition. A restored entry is older than the namespace. The
	// condition's own timestamp is the last resort, because it comes from a different clock.
	if !slices.ContainsFunc(namespace.ManagedFields, ownsProvisioned) {
		return provisioned.LastTransitionTime.Before(&namespace.CreationTimestamp)
	}
	return !slices.ContainsFunc(namespace.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return ownsProvisioned(entry) && entry.Manager == NameOf(fission.Executor) && !entry.Time.Before(&namespace.CreationTimestamp)
	})
}

func ownsProvisioned(entry metav1.ManagedFieldsEntry) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(condition.Provisioned))
}

// trimManagedFields keeps only what hasCopiedConditions reads.
func trimManagedFields(namespace *corev1.Namespace) {
	if writtenFor(condition.Find(namespace, condition.Provisioned)) != "" {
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
