package sidecar

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/condition"
	"nswatcher/internal/fission"
)

// FissionProvisioned is the proof that a namespace has had the label, and a backup tool can restore it into another
// namespace. So its message names the UID of the namespace that it was written for, just before the trace id.
var uidPattern = regexp.MustCompile(` Namespace UID (\S+)\.$`)

// maxTextBytes leaves room for the UID in a message, whose end condition.Writer would otherwise cut off.
const maxTextBytes = 950

// WithUID ties a condition to the namespace that it is written for.
func WithUID(c condition.Condition, uid types.UID) condition.Condition {
	if len(c.Message) > maxTextBytes {
		c.Message = strings.ToValidUTF8(c.Message[:maxTextBytes], "") + "…"
	}
	c.Message += " Namespace UID " + string(uid) + "."
	return c
}

// writtenFor is empty for a condition that an earlier version wrote.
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
	// Without a UID, the API server's record of who wrote the condition decides. That record can be restored too,
	// and is then older than the namespace. The condition's own time is the last resort, as it is by another clock.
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

// withoutCopiedConditions keeps the conditions that report a fault. They prove nothing, and their writers must see them.
func withoutCopiedConditions(namespace *corev1.Namespace) *corev1.Namespace {
	namespace = namespace.DeepCopy()
	namespace.Status.Conditions = slices.DeleteFunc(namespace.Status.Conditions, func(c condition.Condition) bool {
		return c.Type == condition.Provisioned || (condition.IsOurs(c) && c.Status == corev1.ConditionTrue)
	})
	return namespace
}
