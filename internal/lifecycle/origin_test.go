package lifecycle

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
)

func TestOnlyItsOwnConditionKeepsANamespaceManaged(t *testing.T) {
	created := time.Now().Add(-time.Hour)
	before, after := metav1.NewTime(created.Add(-time.Second)), metav1.NewTime(created)
	by := func(manager string, at metav1.Time) []metav1.ManagedFieldsEntry {
		fields := metav1.NewFieldsV1(`{"f:status":{"f:conditions":{"k:{\"type\":\"FissionProvisioned\"}":{}}}}`)
		return []metav1.ManagedFieldsEntry{{Manager: manager, Time: &at, FieldsV1: fields}, {Manager: "kubectl", Time: &after}}
	}
	for name, c := range map[string]struct {
		uid      types.UID
		written  metav1.Time
		managers []metav1.ManagedFieldsEntry
		copied   bool
	}{
		"its own UID":                         {uid: "here", written: before},
		"another UID":                         {uid: "elsewhere", written: after, managers: by("nswatcher-executor", after), copied: true},
		"no UID, by a sidecar":                {written: after, managers: by("nswatcher-executor", after)},
		"no UID, by a sidecar's slow clock":   {written: before, managers: by("nswatcher-executor", after)},
		"no UID, by another tool":             {written: after, managers: by("velero", after), copied: true},
		"no UID, with restored managers":      {written: before, managers: by("nswatcher-executor", before), copied: true},
		"no UID and no manager":               {written: after},
		"no UID and no manager, from earlier": {written: before, copied: true},
	} {
		paused := condition.True(condition.Provisioned, reasons.OffboardingPaused, "Paused.")
		paused.LastTransitionTime = c.written
		conditions := []condition.Condition{paused, condition.True(condition.Routed, "Routed", "")}
		if c.uid != "" {
			conditions = append(conditions, condition.ForRecord(condition.Record{NamespaceUID: c.uid}))
		}
		namespace := &corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "here", CreationTimestamp: after, ManagedFields: c.managers},
			Status:     corev1.NamespaceStatus{Conditions: slices.Clone(conditions)},
		}
		trimNamespace(namespace)
		w := newWorld()
		w.Observe(nil, namespace)

		seen, phase := w.Get("a")
		assert.Equal(t, map[bool]Phase{true: Ignored, false: Managed}[c.copied], phase, name)
		assert.Equal(t, c.copied, w.HasCopiedConditions("a"), name)
		assert.Equal(t, !c.copied, condition.IsTrue(seen, condition.Routed), name)
		assert.Equal(t, conditions, namespace.Status.Conditions, "%s: the informer's object is shared", name)
	}
}
