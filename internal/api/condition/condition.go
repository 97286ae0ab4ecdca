// Package condition defines nswatcher's conditions in the status of a Namespace. The sidecars and the injector write them
// through package lifecycle, and read them to follow a namespace's progress. The commands show them.
package condition

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
)

// prefix starts the type of each of our conditions. The admission policy relies on it.
const prefix = "Fission"

// Every managed namespace has the first three conditions. The others are present only while something is wrong.
const (
	Provisioned corev1.NamespaceConditionType = prefix + "Provisioned"
	Routed      corev1.NamespaceConditionType = prefix + "Routed"
	Ready       corev1.NamespaceConditionType = prefix + "Ready"
	Workloads   corev1.NamespaceConditionType = prefix + "Workloads"
	Sidecars    corev1.NamespaceConditionType = prefix + "Sidecars"
	Archives    corev1.NamespaceConditionType = prefix + "Archives"
)

// Shard is the type of the condition that a component's failing shard adds.
func Shard(c fission.Component) corev1.NamespaceConditionType {
	return corev1.NamespaceConditionType(prefix + c.Title() + "Shard")
}

// WrittenBy lists the types that a component's sidecar writes. The chart's admission policy allows it no others.
func WrittenBy(c fission.Component) []corev1.NamespaceConditionType {
	switch c {
	case fission.Executor:
		return []corev1.NamespaceConditionType{Provisioned, Records, OnboardingTrace, Workloads}
	case fission.Router:
		// Earlier releases had router shards, whose condition may be left.
		return []corev1.NamespaceConditionType{Routed, RefusedRoutes, Ready, Shard(c)}
	case fission.Storage:
		return nil
	default:
		return []corev1.NamespaceConditionType{Shard(c)}
	}
}

// WrittenByInjector is WrittenBy for the injector.
var WrittenByInjector = []corev1.NamespaceConditionType{Sidecars, Archives, Ready}

// Condition is a Namespace's condition.
type Condition = corev1.NamespaceCondition

// True makes a condition with status True.
func True(kind corev1.NamespaceConditionType, reason, message string) Condition {
	return Condition{Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message}
}

// False makes a condition with status False.
func False(kind corev1.NamespaceConditionType, reason, message string) Condition {
	return Condition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message}
}

// Unknown makes a condition with status Unknown.
func Unknown(kind corev1.NamespaceConditionType, reason, message string) Condition {
	return Condition{Type: kind, Status: corev1.ConditionUnknown, Reason: reason, Message: message}
}

// Find returns the zero Condition when the namespace has none of that type.
func Find(namespace *corev1.Namespace, kind corev1.NamespaceConditionType) Condition {
	return find(namespace.Status.Conditions, kind)
}

func find(conditions []Condition, kind corev1.NamespaceConditionType) Condition {
	for _, c := range conditions {
		if c.Type == kind {
			return c
		}
	}
	return Condition{}
}

// IsTrue reports whether the namespace has the condition with status True.
func IsTrue(namespace *corev1.Namespace, kind corev1.NamespaceConditionType) bool {
	return Find(namespace, kind).Status == corev1.ConditionTrue
}

// IsOurs reports whether the condition is one of nswatcher's.
func IsOurs(c Condition) bool { return strings.HasPrefix(string(c.Type), prefix) }

// Blocker picks the condition that best explains why a namespace is not Ready. Sidecars comes first, because
// the conditions of a sidecar that has stopped may be stale. After that comes the earliest step that has failed.
func Blocker(conditions []Condition) (Condition, bool) {
	somePodsWork := recordIn(conditions).SomePodsWork
	failing := slices.DeleteFunc(slices.Clone(conditions), func(c Condition) bool {
		return !IsOurs(c) || c.Type == Ready || c.Status == corev1.ConditionTrue || (c.Type == Workloads && somePodsWork)
	})
	if len(failing) == 0 {
		return Condition{}, false
	}
	ranks := map[corev1.NamespaceConditionType]int{Sidecars: -3, Provisioned: -2, Routed: -1}
	return slices.MinFunc(failing, func(a, b Condition) int {
		return cmp.Or(cmp.Compare(ranks[a.Type], ranks[b.Type]), cmp.Compare(a.Type, b.Type))
	}), true
}

// HasBeenRouted stays true during a suspension, so that resuming does not count as onboarding.
func HasBeenRouted(namespace *corev1.Namespace) bool {
	return IsTrue(namespace, Routed) || IsSuspended(namespace)
}

// IsSuspended reports whether the router's sidecar has put a suspension into effect.
func IsSuspended(namespace *corev1.Namespace) bool {
	return Find(namespace, Routed).Reason == reasons.Suspended
}

// IsObsolete is true for the conditions that earlier releases wrote about executor shards.
func IsObsolete(c Condition) bool {
	return c.Type == prefix+"ExecutorPod" || c.Type == Shard(fission.Executor)
}
