package condition

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// RefusedRoutes is present while the router refuses some of a namespace's HTTPTriggers. Its message is Refusals as JSON.
// For a developer, and for the next holder of the router's Lease, it is the only lasting record of them.
const RefusedRoutes corev1.NamespaceConditionType = Prefix + "RefusedTriggers"

const reasonTriggersRefused = "TriggersRefused"

// Earlier versions wrote the refusals only into the message of Routed.
var (
	refusalsPattern = regexp.MustCompile(` Not served: ([^;]+?)(?: and (\d+) more)?;`)
	refusalPattern  = regexp.MustCompile(`(\S+) \((\w+)\)`)
)

// Refusals are the HTTPTriggers of a namespace that the router does not serve. The JSON form is part of the CLI's output.
type Refusals struct {
	Count int `json:"count"`
	// First holds the first few, in order of name.
	First []Refusal `json:"first"`
}

// Refusal is one such trigger.
type Refusal struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Equal reports whether both name the same triggers and count as many.
func (r Refusals) Equal(other Refusals) bool {
	return r.Count == other.Count && slices.Equal(r.First, other.First)
}

// ForRefusals makes the condition RefusedRoutes.
func ForRefusals(refusals Refusals) Condition {
	encoded, _ := json.Marshal(refusals) // Numbers and strings always encode.
	return True(RefusedRoutes, reasonTriggersRefused, string(encoded))
}

// RefusedTriggers reads the Refusals that the router has reported.
func RefusedTriggers(namespace *corev1.Namespace) Refusals {
	refusals := Refusals{First: []Refusal{}}
	if json.Unmarshal([]byte(Find(namespace, RefusedRoutes).Message), &refusals) == nil {
		return refusals
	}
	summary := refusalsPattern.FindStringSubmatch(Find(namespace, Routed).Message)
	if summary == nil || !IsTrue(namespace, Routed) {
		return refusals
	}
	for _, named := range refusalPattern.FindAllStringSubmatch(summary[1], -1) {
		refusals.First = append(refusals.First, Refusal{Name: named[1], Reason: named[2]})
	}
	more, _ := strconv.Atoi(summary[2]) // It is empty if all are named.
	refusals.Count = len(refusals.First) + more
	return refusals
}

// IsRoutedByFission reports whether Fission's own router serves the namespace. If so, nswatcher neither validates
// its triggers nor counts its calls.
func IsRoutedByFission(namespace *corev1.Namespace) bool {
	return strings.HasPrefix(Find(namespace, Routed).Message, "Fission's own router ")
}
