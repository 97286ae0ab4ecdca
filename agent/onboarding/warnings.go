package onboarding

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

// warn reports the mistakes in a namespace that block nothing, and so have no condition.
func (r *role) warn(ctx context.Context, namespace *corev1.Namespace, phase lifecycle.Phase) {
	r.warnings.Set(ctx, namespace.Name,
		slices.Concat(r.labelWarnings(namespace, phase), r.annotationWarnings(namespace, phase), r.functionWarnings(namespace.Name, phase))...)
}

func (r *role) dropWarnings(ctx context.Context, namespace string) {
	r.warnings.Set(ctx, namespace)
	r.references.forget(namespace)
}

// annotationWarnings also covers unlabelled static namespaces, so that whoever suspends one learns that it still serves.
func (r *role) annotationWarnings(namespace *corev1.Namespace, phase lifecycle.Phase) []report.Warning {
	tenant, faults := settings.ReadTenant(namespace.Annotations, settings.Tenant{})
	if tenant == (settings.Tenant{}) && len(faults) == 0 {
		return nil
	}
	const byFission = "Fission's own components serve every namespace in this install. Remove them."
	var ignored []report.Warning
	switch all := settings.IgnoredAnnotations(namespace.Annotations); {
	case r.Namespaces.IsStatic(namespace.Name):
		return ignoredAnnotations(namespace, all, "this namespace is on Fission's own list. Label the namespace and take it off that list, or remove them.")
	case phase != lifecycle.Managed:
		return nil
	case r.Serving == fission.ByTenants:
		ignored = ignoredAnnotations(namespace, settings.AnnotationsOnlyForSidecars(namespace.Annotations), byFission)
	case r.Serving != fission.BySidecars:
		return ignoredAnnotations(namespace, all, byFission)
	}
	warnings := make([]report.Warning, len(faults))
	for i, fault := range faults {
		warnings[i] = report.Warning{About: *report.About(namespace), Reason: reasons.AnnotationRefused, Message: fault}
	}
	return append(warnings, ignored...)
}

func ignoredAnnotations(namespace *corev1.Namespace, keys []string, causeAndFix string) []report.Warning {
	if len(keys) == 0 {
		return nil
	}
	return []report.Warning{{
		About: *report.About(namespace), Reason: reasons.AnnotationIgnored,
		Message: fmt.Sprintf("The tenant annotations (%s) have no effect, because %s", strings.Join(keys, ", "), causeAndFix),
	}}
}

func (r *role) functionWarnings(namespace string, phase lifecycle.Phase) []report.Warning {
	if !phase.IsActive() || r.Serving == fission.NotServed {
		r.references.forget(namespace)
		return nil
	}
	pools := fission.OwnPools
	if r.Serving != fission.BySidecars {
		pools = fission.SharedPools
	} else if phase == lifecycle.Static {
		pools = fission.OwnPoolsOnceMigrated
	}
	warnings, waiting := r.references.review(namespace, pools)
	if waiting {
		r.Queue.AddAfter(namespace, reviewInterval)
	}
	return warnings
}
