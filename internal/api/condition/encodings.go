package condition

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/reasons"
)

// This file has everything that a program reads from a condition's message. Releases have stored these
// encodings in clusters, so they may gain fields but must not change. All other messages are only for people.

// The conditions whose messages hold data. Their status is always True.
const (
	// Records has a Record as JSON.
	Records corev1.NamespaceConditionType = prefix + "Record"
	// OnboardingTrace has a trace id, so that other pods can continue the trace.
	OnboardingTrace corev1.NamespaceConditionType = prefix + "Trace"
	// RefusedRoutes has Refusals as JSON, while the router refuses some of a namespace's HTTPTriggers.
	// For a developer, and for the next holder of the router's Lease, it is the only lasting record of them.
	RefusedRoutes corev1.NamespaceConditionType = prefix + "RefusedTriggers"
)

// Record holds the facts behind the conditions of the executor's sidecar.
type Record struct {
	// NamespaceUID tells the conditions from a copy that a backup tool has restored into another namespace.
	NamespaceUID types.UID `json:"namespaceUID"`
	// ServedByFission is true if Fission's own router and executor serve the namespace.
	ServedByFission bool `json:"servedByFission,omitempty"`
	// SomePodsWork is true if FissionWorkloads affects only some functions, and so does not block FissionReady.
	SomePodsWork bool `json:"somePodsWork,omitempty"`
}

// ForRecord makes the condition Records.
func ForRecord(record Record) Condition {
	encoded, _ := json.Marshal(record) // Strings and booleans always encode.
	return True(Records, reasons.Recorded, string(encoded))
}

// RecordOf reads a namespace's Record.
func RecordOf(namespace *corev1.Namespace) Record { return recordIn(namespace.Status.Conditions) }

var uidSuffix = regexp.MustCompile(` Namespace UID (\S+)\.$`)

func recordIn(conditions []Condition) (record Record) {
	if json.Unmarshal([]byte(find(conditions, Records).Message), &record) == nil {
		return record
	}
	// Earlier releases kept these facts in the messages for people.
	if match := uidSuffix.FindStringSubmatch(WithoutTrace(find(conditions, Provisioned).Message)); match != nil {
		record.NamespaceUID = types.UID(match[1])
	}
	record.ServedByFission = strings.HasPrefix(find(conditions, Routed).Message, "Fission's own router ")
	record.SomePodsWork = strings.HasPrefix(find(conditions, Workloads).Message, "Only some of this namespace's function pods are affected. ")
	return record
}

var traceSuffix = regexp.MustCompile(` Trace ([0-9a-f]{32})\.$`)

// WithTrace appends the trace id to a message, so that a reader can look the trace up. It replaces any earlier id.
func WithTrace(message string, id trace.TraceID) string {
	if !id.IsValid() {
		return message
	}
	return WithoutTrace(message) + " Trace " + id.String() + "."
}

// WithoutTrace undoes WithTrace.
func WithoutTrace(message string) string { return traceSuffix.ReplaceAllString(message, "") }

// ForTrace makes the condition OnboardingTrace.
func ForTrace(id trace.TraceID) Condition { return True(OnboardingTrace, reasons.Traced, id.String()) }

// TraceOf returns the id of the trace in which the namespace was onboarded, or zero.
func TraceOf(namespace *corev1.Namespace) trace.TraceID {
	text := Find(namespace, OnboardingTrace).Message
	// The first release wrote the id only into the message of Provisioned.
	if match := traceSuffix.FindStringSubmatch(Find(namespace, Provisioned).Message); text == "" && match != nil {
		text = match[1]
	}
	id, _ := trace.TraceIDFromHex(text)
	return id
}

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
	return True(RefusedRoutes, reasons.TriggersRefused, string(encoded))
}

// RefusedTriggers reads the Refusals that the router has reported.
func RefusedTriggers(namespace *corev1.Namespace) Refusals {
	refusals := Refusals{First: []Refusal{}}
	_ = json.Unmarshal([]byte(Find(namespace, RefusedRoutes).Message), &refusals) // Without the condition there are none.
	return refusals
}
