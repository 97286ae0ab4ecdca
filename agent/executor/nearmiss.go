package executor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/report"
)

// warnOfNearMiss tells, once, of what looks like a failed try at the label.
func (r *role) warnOfNearMiss(ctx context.Context, namespace *corev1.Namespace) {
	miss := nearMiss(r.Live.Get().Labels(), namespace)
	if miss == "" {
		r.forget(namespace.Name)
		return
	}
	if n := r.notesOn(namespace); n.nearMiss != miss {
		n.nearMiss = miss
		r.Reporter.Warning(ctx, report.About(namespace), ReasonNearMiss,
			fmt.Sprintf("The %s onboards nothing. Expected is exactly the label %s.", miss, r.Live.Get().Selector))
	}
}

// nearMiss describes a wrong value, a key in the wrong case, or an annotation in place of the label.
// The value "false" is meant as it stands.
func nearMiss(wanted labels.Set, namespace *corev1.Namespace) string {
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if value, labelled := namespace.Labels[key]; labelled {
			// Beside any other value, such as env=prod, a different one is no mistake.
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
