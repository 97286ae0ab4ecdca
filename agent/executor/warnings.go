package executor

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/fission"
	"nswatcher/internal/injector/unserved"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

// warn reports the mistakes in a namespace that block nothing, and so have no condition.
func (r *role) warn(ctx context.Context, namespace *corev1.Namespace, phase sidecar.Phase) {
	current := append(r.annotationWarnings(namespace, phase), r.functionWarnings(namespace.Name, phase)...)
	r.warnings.Set(ctx, namespace.Name, current)
	if len(current) > 0 {
		// Other reconciles shift this timer, so waiting for a whole period could let an Event expire.
		r.Queue.AddAfter(namespace.Name, unserved.RepeatAfter/2)
	}
}

func (r *role) dropWarnings(ctx context.Context, namespace string) {
	r.warnings.Set(ctx, namespace, nil)
	if r.references != nil {
		r.references.forget(namespace)
	}
}

// annotationWarnings also covers unlabelled static namespaces, so that whoever suspends one learns that it still serves.
func (r *role) annotationWarnings(namespace *corev1.Namespace, phase sidecar.Phase) []unserved.Warning {
	tenant, faults := settings.ReadTenant(namespace.Annotations, settings.Tenant{})
	if tenant == (settings.Tenant{}) && len(faults) == 0 {
		return nil
	}
	switch {
	case r.Namespaces.IsStatic(namespace.Name) && r.Serving == fission.ByShards:
		return ignoredAnnotations(namespace, "this namespace is on Fission's own list. Label the namespace and take it off that list, or remove them.")
	case phase != sidecar.Managed && !r.Namespaces.IsStatic(namespace.Name):
		return nil
	case r.Serving != fission.ByShards:
		return ignoredAnnotations(namespace, "Fission's own components serve every namespace in this install. Remove them.")
	}
	warnings := make([]unserved.Warning, len(faults))
	for i, fault := range faults {
		warnings[i] = unserved.Warning{About: *report.About(namespace), Reason: reasonAnnotationRefused, Message: fault}
	}
	return warnings
}

func ignoredAnnotations(namespace *corev1.Namespace, causeAndFix string) []unserved.Warning {
	keys := settings.AnnotationsOnlyForShards(namespace.Annotations)
	return []unserved.Warning{{
		About: *report.About(namespace), Reason: reasonAnnotationIgnored,
		Message: fmt.Sprintf("The tenant annotations (%s) have no effect, because %s", strings.Join(keys, ", "), causeAndFix),
	}}
}

func (r *role) functionWarnings(namespace string, phase sidecar.Phase) []unserved.Warning {
	if r.references == nil {
		return nil
	}
	if phase != sidecar.Managed && phase != sidecar.Static {
		r.references.forget(namespace)
		return nil
	}
	pools := fission.OwnPools
	if r.Serving != fission.ByShards {
		pools = fission.SharedPools
	} else if phase == sidecar.Static {
		pools = fission.OwnPoolsOnceMigrated
	}
	warnings, waiting := r.references.review(namespace, pools)
	if waiting {
		r.Queue.AddAfter(namespace, reviewInterval)
	}
	return warnings
}
