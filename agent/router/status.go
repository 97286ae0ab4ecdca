package router

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

var labelToReady = promauto.NewHistogram(prometheus.HistogramOpts{
	Name:    "nswatcher_label_to_ready_seconds",
	Help:    "Time from seeing a namespace's label until it is Ready.",
	Buckets: prometheus.ExponentialBuckets(0.01, 2, 14),
})

// isRoutable is true from a namespace's first provisioning on: a failed repair does not take its routes away.
func isRoutable(namespace *corev1.Namespace) bool {
	return condition.IsTrue(namespace, condition.Provisioned) || condition.HasBeenRouted(namespace)
}

// isOnboarding is true when the executor's sidecar has provisioned the namespace, and it has not been routed yet.
func isOnboarding(namespace *corev1.Namespace, phase lifecycle.Phase) bool {
	return phase.IsActive() && condition.IsTrue(namespace, condition.Provisioned) && !condition.HasBeenRouted(namespace)
}

// routed computes FissionRouted. It returns false if the namespace should not have that condition.
func (r *role) routed(namespace *corev1.Namespace, phase lifecycle.Phase) (condition.Condition, bool) {
	current := condition.Find(namespace, condition.Routed)
	switch leaves := phase.IsOffboarding(); {
	case leaves && !r.canWithdraw(namespace.Name):
		return current, current.Type != "" // The Fission container serves these routes, so nswatcher cannot withdraw them.
	case leaves:
		return condition.False(condition.Routed, reasons.RoutesWithdrawn, "The label is gone, so this namespace's routes are withdrawn."), current.Type != ""
	case phase == lifecycle.Protected:
		return current, false
	case phase == lifecycle.Managed && r.Serving == fission.NotServed:
		return condition.False(condition.Routed, reasons.UnsupportedFission, r.Unsupported+"."), true
	case !isRoutable(namespace):
		return current, false
	case phase == lifecycle.Managed && r.Namespaces.Tenant(namespace.Name).Suspended && r.canWithdraw(namespace.Name):
		return r.suspended(namespace), true
	case phase == lifecycle.Static || r.Serving != fission.BySidecars:
		return condition.True(condition.Routed, reasons.TriggerSetRegistered, "Fission's own router serves this namespace's HTTPTriggers."), true
	case r.managed == nil:
		return condition.False(condition.Routed, reasons.RouterNotFronted,
			"The router's pod was injected for another version of Fission, so requests bypass nswatcher's sidecar: restart it."), true
	default:
		return condition.True(condition.Routed, reasons.TriggerSetRegistered, "This namespace's HTTPTriggers are registered with the router."+describe(namespace.Name, r.managed.refusals.summary(namespace))), true
	}
}

func (r *role) canWithdraw(namespace string) bool {
	if r.View != nil {
		return !r.View.Shows(namespace)
	}
	return r.managed != nil && !r.Namespaces.IsStatic(namespace)
}

func (r *role) suspended(namespace *corev1.Namespace) condition.Condition {
	status, until := http.StatusServiceUnavailable, "is removed"
	if r.View != nil {
		status = http.StatusNotFound
	}
	if lifecycle.IsSyncedByFlux(namespace) {
		until = "is set to false"
	}
	return condition.False(condition.Routed, reasons.Suspended, fmt.Sprintf("%s Calls get HTTP %d and triggers are stopped, until the annotation %s %s.",
		r.Namespaces.Tenant(namespace.Name).Suspension(), status, settings.SuspendedAnnotation, until))
}

// wanted is this sidecar's whole set of conditions: Routed and Ready go in one write.
func (r *role) wanted(namespace *corev1.Namespace, phase lifecycle.Phase) []condition.Condition {
	if phase == lifecycle.Ignored {
		return nil
	}
	var own []condition.Condition
	routed, hasRouted := r.routed(namespace, phase)
	if hasRouted {
		own = append(own, routed)
	}
	if routed.Status == corev1.ConditionTrue && phase == lifecycle.Managed && r.managed != nil {
		if refusals := r.managed.refusals.summary(namespace); refusals.Count > 0 {
			own = append(own, condition.ForRefusals(refusals))
		}
	}

	others := slices.DeleteFunc(slices.Clone(namespace.Status.Conditions), func(c condition.Condition) bool { return slices.Contains(r.Conditions.Owns, c.Type) })
	if blocker, blocked := condition.Blocker(append(others, own...)); blocked {
		blocker.Type = condition.Ready
		return append(own, blocker)
	}
	if hasRouted && condition.IsTrue(namespace, condition.Provisioned) {
		return append(own, condition.True(condition.Ready, reasons.Ready, condition.WithTrace("Functions in this namespace are served.", condition.TraceOf(namespace))))
	}
	return own
}

func (r *role) writeStatus(ctx context.Context, namespace *corev1.Namespace, phase lifecycle.Phase) error {
	wanted := r.wanted(namespace, phase)
	transitions := slices.DeleteFunc(slices.Clone(wanted), func(c condition.Condition) bool {
		current := condition.Find(namespace, c.Type)
		return c.Type == condition.RefusedRoutes || (current.Status == c.Status && current.Reason == c.Reason)
	})
	write := func(ctx context.Context) error {
		_, err := r.Conditions.Write(ctx, namespace, wanted...)
		return err
	}
	if len(transitions) == 0 {
		return write(ctx)
	}

	step := "report routes"
	if isOnboarding(namespace, phase) && transitions[0].Status == corev1.ConditionTrue {
		ctx, step = report.Join(ctx, condition.TraceOf(namespace)), "ready"
	} else {
		var span trace.Span
		ctx, span = report.Begin(ctx, "readiness change", namespace)
		defer span.End()
	}
	if err := report.Step(ctx, step, write, report.NamespaceAttribute(namespace.Name)); err != nil {
		return err
	}
	r.announce(ctx, namespace, transitions)
	return nil
}

func (r *role) announce(ctx context.Context, namespace *corev1.Namespace, transitions []condition.Condition) {
	for _, c := range transitions {
		if c.Type == condition.Routed && c.Status == corev1.ConditionTrue && condition.IsSuspended(namespace) {
			r.Reporter.Normal(ctx, report.About(namespace), reasons.Resumed, "The suspension has ended.")
		}
		switch {
		case c.Reason == reasons.RoutesWithdrawn && c.Type == condition.Routed:
			r.Reporter.Normal(ctx, report.About(namespace), c.Reason, c.Message)
		case c.Type != condition.Ready || c.Status == corev1.ConditionTrue: // The condition that blocks Ready gets its own Warning.
			r.Reporter.Conditions(ctx, namespace, []condition.Condition{c})
		}
		if c.Type == condition.Ready && c.Status == corev1.ConditionTrue {
			seen, _ := r.labelled.LoadAndDelete(namespace.Name)
			if since, ok := seen.(time.Time); ok {
				labelToReady.Observe(time.Since(since).Seconds())
			}
		}
	}
}
