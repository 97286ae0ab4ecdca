// Package condition reads and writes nswatcher's conditions on a Namespace.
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

// Every managed namespace has the first three. The others stand only while something is wrong.
const (
	Provisioned corev1.NamespaceConditionType = Prefix + "Provisioned"
	Routed      corev1.NamespaceConditionType = Prefix + "Routed"
	Ready       corev1.NamespaceConditionType = Prefix + "Ready"
	Workloads   corev1.NamespaceConditionType = Prefix + "Workloads"
	Sidecars    corev1.NamespaceConditionType = Prefix + "Sidecars"
	Archives    corev1.NamespaceConditionType = Prefix + "Archives"
)

// ExecutorPod stands while a shard pod holds the namespace, and names that pod.
const ExecutorPod corev1.NamespaceConditionType = Prefix + "ExecutorPod"

// OnboardingTrace has nothing but a trace id as its message. That is how a trace crosses from one pod to another.
const OnboardingTrace corev1.NamespaceConditionType = Prefix + "Trace"

const reasonTraced = "Traced"

// Shard is the type of the condition that a component's failing shard adds.
func Shard(c fission.Component) corev1.NamespaceConditionType {
	return corev1.NamespaceConditionType(Prefix + c.Title() + "Shard")
}

// Condition is a Namespace's condition.
type Condition = corev1.NamespaceCondition

// True makes a condition that holds.
func True(kind corev1.NamespaceConditionType, reason, message string) Condition {
	return Condition{Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message}
}

// False makes a condition that does not hold.
func False(kind corev1.NamespaceConditionType, reason, message string) Condition {
	return Condition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message}
}

// Unknown makes a condition that nobody can vouch for.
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

// IsTrue reports whether the namespace has the condition, and it holds.
func IsTrue(namespace *corev1.Namespace, kind corev1.NamespaceConditionType) bool {
	return Find(namespace, kind).Status == corev1.ConditionTrue
}

// IsOurs tells our conditions from those of Kubernetes.
func IsOurs(c Condition) bool { return strings.HasPrefix(string(c.Type), Prefix) }

// partialPrefix travels in the message, as a trace id does, so that the status and the reason keep their meaning.
const partialPrefix = "Only some of this namespace's function pods are affected. "

// Partial marks a FissionWorkloads that leaves other functions working, and so does not block Ready.
func Partial(c Condition) Condition {
	c.Message = partialPrefix + c.Message
	return c
}

func isPartial(c Condition) bool {
	return c.Type == Workloads && strings.HasPrefix(c.Message, partialPrefix)
}

// Blocker picks the condition that best explains why a namespace is not Ready. A silent sidecar comes
// first, since what it last wrote may be stale; then the earliest step that has failed.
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

// WithTrace ends a message with the trace for a person to open, in place of any other.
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
