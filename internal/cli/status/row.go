package status

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/cli/health"
)

// row is the status of one namespace. Its JSON form is a public API. A value that the user may not read is null, never zero.
type row struct {
	Name    string                 `json:"name"`
	Ready   corev1.ConditionStatus `json:"ready"`
	Reason  string                 `json:"reason"`
	Message string                 `json:"message"`
	// Since is when the namespace came into this state.
	Since metav1.Time `json:"since"`
	// ManagedSince is when nswatcher first reported on the namespace. Until then, it is when the namespace was created.
	ManagedSince metav1.Time           `json:"managedSince"`
	Trace        string                `json:"trace,omitempty"`
	Triggers     *int                  `json:"triggers"`
	Shards       []shardRow            `json:"shards"`
	Conditions   []condition.Condition `json:"conditions"`

	Suspended bool `json:"suspended"`
	// Calls counts the calls since each router pod started.
	Calls *usage.Calls `json:"calls"`
	// CallsSince is when the newest of them started. The calls of the pods that it replaced are not counted.
	CallsSince metav1.Time `json:"callsSince,omitzero"`
	// MemoryBytes is the memory of the namespace's shards, not of its function pods.
	MemoryBytes     *int64              `json:"memoryBytes"`
	RefusedTriggers *condition.Refusals `json:"refusedTriggers"`
	Functions       []health.Function   `json:"functions"`
}

type shardRow struct {
	Component   string           `json:"component"`
	Pod         string           `json:"pod"`
	State       usage.ShardState `json:"state"`
	MemoryBytes int64            `json:"memoryBytes"`
}

// details holds the data that is not on the Namespace objects, keyed by namespace. A nil field is unknown.
type details struct {
	triggers   map[string]int
	shards     map[string][]shardRow
	calls      map[string]usage.Calls
	callsSince metav1.Time
	capacity   []capacity
	functions  snapshots
}

// isListed reports whether the namespace has the label, or has lost it and is not yet offboarded.
func isListed(namespace *corev1.Namespace, selector labels.Set) bool {
	return selector.AsSelector().Matches(labels.Set(namespace.Labels)) || slices.ContainsFunc(namespace.Status.Conditions, condition.IsOurs)
}

func rowOf(namespace *corev1.Namespace, more details) row {
	r := row{Name: namespace.Name, Conditions: []condition.Condition{}, ManagedSince: managedSince(namespace), Functions: more.functions.in(namespace)}
	for _, c := range namespace.Status.Conditions {
		if condition.IsOurs(c) {
			r.Conditions = append(r.Conditions, c)
		}
	}
	slices.SortFunc(r.Conditions, func(a, b condition.Condition) int { return cmp.Compare(a.Type, b.Type) })

	state := stateOf(namespace)
	r.Ready, r.Reason, r.Message, r.Since = state.Status, state.Reason, condition.WithoutTrace(state.Message), state.LastTransitionTime
	if id := condition.TraceOf(namespace); id.IsValid() {
		r.Trace = id.String()
	}
	if more.triggers != nil {
		r.Triggers = new(more.triggers[namespace.Name])
	}
	if more.shards != nil {
		r.Shards = append([]shardRow{}, more.shards[namespace.Name]...)
		slices.SortFunc(r.Shards, func(a, b shardRow) int {
			return cmp.Or(strings.Compare(a.Component, b.Component), strings.Compare(a.Pod, b.Pod))
		})
		r.MemoryBytes = new(int64)
		for _, s := range r.Shards {
			*r.MemoryBytes += s.MemoryBytes
		}
	}
	if more.calls != nil && !condition.RecordOf(namespace).ServedByFission {
		r.Calls, r.CallsSince = new(more.calls[namespace.Name]), more.callsSince
	}
	// The condition of a suspended namespace does not list the refused triggers.
	if r.Suspended = condition.Find(namespace, condition.Routed).Reason == reasons.Suspended; !r.Suspended {
		r.RefusedTriggers = new(condition.RefusedTriggers(namespace))
	}
	return r
}

// managedSince uses the oldest of our conditions, because some of them never change while the namespace is managed.
func managedSince(namespace *corev1.Namespace) metav1.Time {
	ours := slices.DeleteFunc(slices.Clone(namespace.Status.Conditions), func(c condition.Condition) bool { return !condition.IsOurs(c) || c.LastTransitionTime.IsZero() })
	if len(ours) == 0 {
		return namespace.CreationTimestamp
	}
	return slices.MinFunc(ours, func(a, b condition.Condition) int { return a.LastTransitionTime.Compare(b.LastTransitionTime.Time) }).LastTransitionTime
}

// stateOf returns the Ready condition, or a substitute if the namespace is terminating, is handed over or has no such condition.
func stateOf(namespace *corev1.Namespace) condition.Condition {
	if namespace.DeletionTimestamp != nil {
		state := condition.False(condition.Ready, "Terminating", "The namespace is being deleted.")
		state.LastTransitionTime = *namespace.DeletionTimestamp
		return state
	}
	if condition.IsHandedOver(namespace) {
		state := condition.True(condition.Ready, reasons.ServedByHost, "The label is gone, and Fission itself serves the namespace. It leaves this list once nswatcher has removed its own objects.")
		state.LastTransitionTime = condition.Find(namespace, condition.Provisioned).LastTransitionTime
		return state
	}
	if ready := condition.Find(namespace, condition.Ready); ready.Type != "" {
		return ready
	}
	if blocker, found := condition.Blocker(namespace.Status.Conditions); found {
		return blocker
	}
	state := condition.Unknown(condition.Ready, "Pending", "No sidecar has reported yet. If this persists, run: nswatcher check "+namespace.Name)
	state.LastTransitionTime = namespace.CreationTimestamp
	return state
}
