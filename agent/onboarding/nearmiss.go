package onboarding

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/report"
)

// labelWarnings reports what looks like a mistyped label.
func (r *role) labelWarnings(namespace *corev1.Namespace, phase lifecycle.Phase) []report.Warning {
	if phase != lifecycle.Ignored {
		return nil
	}
	miss := nearMiss(r.Live.Get().Labels(), namespace)
	if miss == "" {
		return nil
	}
	return []report.Warning{{About: *report.About(namespace), Reason: reasons.LabelIgnored,
		Message: fmt.Sprintf("The %s does not onboard the namespace. The label must be exactly %s.", miss, r.Live.Get().Selector)}}
}

// nearMiss describes a wrong value, a key in the wrong case, or an annotation in place of
// the label. The value "false" counts as deliberate.
func nearMiss(wanted labels.Set, namespace *corev1.Namespace) string {
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if value, labelled := namespace.Labels[key]; labelled {
			// If the selector's value is not "true", as in env=prod, a different value is not a mistake.
			if value != wanted[key] && value != "false" && (wanted[key] == "true" || strings.EqualFold(value, wanted[key])) {
				return fmt.Sprintf("label %s=%q", key, value)
			}
			continue
		}
		for _, other := range slices.Sorted(maps.Keys(namespace.Labels)) {
			if strings.EqualFold(other, key) {
				return "label " + other
			}
		}
		if _, annotated := namespace.Annotations[key]; annotated {
			return "annotation " + key
		}
	}
	return ""
}
