// Package condition reads and writes nswatcher's conditions in the status of a Namespace.
// The sidecars and the injector write them with server-side apply, each under its own field manager.
// Other sidecars read them to follow a namespace's progress, and the check, status and smoke commands show them.
package condition

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/fission"
)

// Prefix starts the type of each of our conditions. The admission policy relies on it.
const Prefix = "Fission"

// Every managed namespace has the first three conditions. The others are present only while something is wrong.
const (
	Provisioned corev1.NamespaceConditionType = Prefix + "Provisioned"
	Routed      corev1.NamespaceConditionType = Prefix + "Routed"
	Ready       corev1.NamespaceConditionType = Prefix + "Ready"
	Workloads   corev1.NamespaceConditionType = Prefix + "Workloads"
	Sidecars    corev1.NamespaceConditionType = Prefix + "Sidecars"
	Archives    corev1.NamespaceConditionType = Prefix + "Archives"
)

// ExecutorPod is present while a shard pod runs the namespace's executor shard. Its message names that pod.
const ExecutorPod corev1.NamespaceConditionType = Prefix + "ExecutorPod"

// OnboardingTrace has only a trace id as its message, so that other pods can continue the trace.
const OnboardingTrace corev1.NamespaceConditionType = Prefix + "Trace"

const reasonTraced = "Traced"

// Shard is the type of the condition that a component's failing shard adds.
func Shard(c fission.Component) corev1.NamespaceConditionType {
	return corev1.NamespaceConditionType(Prefix + c.Title() + "Shard")
}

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
func IsOurs(c Condition) bool { return strings.HasPrefix(string(c.Type), Prefix) }

// partialPrefix marks a partial failure in the message, so that the status and the reason keep their meaning.
const partialPrefix = "Only some of this namespace's function pods are affected. "

// Partial marks a FissionWorkloads condition as affecting only some functions, so that it does not block Ready.
func Partial(c Condition) Condition {
	c.Message = partialPrefix + c.Message
	return c
}

func isPartial(c Condition) bool {
	return c.Type == Workloads && strings.HasPrefix(c.Message, partialPrefix)
}

// Blocker picks the condition that best explains why a namespace is not Ready. Sidecars comes first, because
// the conditions of a sidecar that has stopped may be stale. After that comes the earliest step that has failed.
func Blocker(conditions []Condition) (Condition, bool) {
	failing := slices.DeleteFunc(slices.Clone(conditions), func(c Condition) bool {
		return !IsOurs(c) || c.Type == Ready || c.Status == corev1.ConditionTrue || isPartial(c)
	})
	if len(failing) == 0 {
		return Condition{}, false
	}
	ranks := map[corev1.NamespaceConditionType]int{Sidecars: -3, Provisioned: -2, Routed: -1}
	return slices.MinFunc(failing, func(a, b Condition) int {
		return cmp.Or(cmp.Compare(ranks[a.Type], ranks[b.Type]), cmp.Compare(a.Type, b.Type))
	}), true
}

var tracePattern = regexp.MustCompile(` Trace ([0-9a-f]{32})\.$`)

// WithTrace appends the trace id to a message, so that a reader can look the trace up. It replaces any earlier id.
func WithTrace(message string, id trace.TraceID) string {
	if !id.IsValid() {
		return message
	}
	return WithoutTrace(message) + " Trace " + id.String() + "."
}

// WithoutTrace undoes WithTrace.
func WithoutTrace(message string) string { return tracePattern.ReplaceAllString(message, "") }

// ForTrace makes the condition OnboardingTrace.
func ForTrace(id trace.TraceID) Condition { return True(OnboardingTrace, reasonTraced, id.String()) }

// TraceOf returns the id of the trace in which the namespace was onboarded, or zero.
func TraceOf(namespace *corev1.Namespace) trace.TraceID {
	text := Find(namespace, OnboardingTrace).Message
	if text == "" {
		// Earlier versions wrote the id only into the message of Provisioned.
		if match := tracePattern.FindStringSubmatch(Find(namespace, Provisioned).Message); match != nil {
			text = match[1]
		}
	}
	id, _ := trace.TraceIDFromHex(text)
	return id
}
