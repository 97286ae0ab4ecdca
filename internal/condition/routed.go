package condition

import (
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// These patterns parse the message that the router's sidecar writes in Routed. For a developer, that message
// is the only lasting record of which triggers were refused.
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

// RefusedTriggers reads the Refusals from the message of Routed.
func RefusedTriggers(namespace *corev1.Namespace) Refusals {
	refusals := Refusals{First: []Refusal{}}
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
