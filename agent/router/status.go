package router

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

// The reasons of FissionRouted and FissionReady, and of their Events.
const (
	ReasonRegistered  = "TriggerSetRegistered"
	ReasonWithdrawn   = "RoutesWithdrawn"
	ReasonUnsupported = "UnsupportedFission"
	ReasonNotFronted  = "RouterNotFronted"
	ReasonReady       = "Ready"
)

var labelToReady = promauto.NewHistogram(prometheus.HistogramOpts{
	Name:    "nswatcher_label_to_ready_seconds",
	Help:    "Time from seeing a namespace's label until it is Ready.",
	Buckets: prometheus.ExponentialBuckets(0.01, 2, 14),
})

// isRoutable is true from a namespace's first provisioning on: a failed repair does not take its routes away.
func isRoutable(namespace *corev1.Namespace) bool {
	return condition.IsTrue(namespace, condition.Provisioned) || hasBeenRouted(namespace)
}

// hasBeenRouted stays true during a suspension, so that resuming does not count as onboarding.
func hasBeenRouted(namespace *corev1.Namespace) bool {
	routed := condition.Find(namespace, condition.Routed)
	return routed.Status == corev1.ConditionTrue || routed.Reason == sidecar.ReasonSuspended
}

// isOnboarding is true when the executor's sidecar has provisioned the namespace, and it has not been routed yet.
func isOnboarding(namespace *corev1.Namespace, phase sidecar.Phase) bool {
	return (phase == sidecar.Managed || phase == sidecar.Static) &&
		condition.IsTrue(namespace, condition.Provisioned) && !hasBeenRouted(namespace)
}

// routed computes FissionRouted. It returns false if the namespace should not have that condition.
func (r *Role) routed(namespace *corev1.Namespace, phase sidecar.Phase) (condition.Condition, bool) {
	current := condition.Find(namespace, condition.Routed)
	switch leaves := phase == sidecar.Leaving || phase == sidecar.Expired; {
	case leaves && (r.routes == nil || r.Namespaces.IsStatic(namespace.Name)):
		return current, current.Type != "" // The Fission container serves these routes, so nswatcher cannot withdraw them.
	case leaves:
		return condition.False(condition.Routed, ReasonWithdrawn, "The label is gone, so this namespace's routes are withdrawn."), current.Type != ""
	case phase == sidecar.Protected:
		return current, false
	case phase == sidecar.Managed && r.Serving == fission.NotServed:
		return condition.False(condition.Routed, ReasonUnsupported, r.Unsupported+"."), true
	case !isRoutable(namespace):
		return current, false
	case phase == sidecar.Static || r.Serving != fission.ByShards:
		return condition.True(condition.Routed, ReasonRegistered, "Fission's own router serves this namespace's HTTPTriggers."), true
	case r.routes == nil:
		return condition.False(condition.Routed, ReasonNotFronted,
			"The router's pod was injected for another version of Fission, so requests bypass nswatcher's sidecar: restart it."), true
	case r.Namespaces.Tenant(namespace.Name).Suspended:
		return condition.False(condition.Routed, sidecar.ReasonSuspended, r.Namespaces.Tenant(namespace.Name).Suspension()+
			" Calls get HTTP 503 and triggers are stopped, until the annotation "+settings.SuspendedAnnotation+" is removed."), true
	default:
		return condition.True(condition.Routed, ReasonRegistered, "This namespace's HTTPTriggers are registered with the router."+describe(namespace.Name, r.routes.refusals.summary(namespace))), true
	}
}

// wanted is this sidecar's whole set of conditions: Routed and Ready go in one write.
func (r *Role) wanted(namespace *corev1.Namespace, phase sidecar.Phase) []condition.Condition {
	if phase == sidecar.Ignored {
		return nil
	}
	var own []condition.Condition
	routed, hasRouted := r.routed(namespace, phase)
	if hasRouted {
		own = append(own, routed)
	}
	if routed.Status == corev1.ConditionTrue && phase == sidecar.Managed && r.routes != nil {
		if refusals := r.routes.refusals.summary(namespace); refusals.Count > 0 {
			own = append(own, condition.ForRefusals(refusals))
		}
	}
	own = append(own, r.ShardConditions(namespace.Name)...)

	others := slices.DeleteFunc(slices.Clone(namespace.Status.Conditions), func(c condition.Condition) bool { return slices.Contains(r.writer.Owns, c.Type) })
	if blocker, blocked := condition.Blocker(append(others, own...)); blocked {
		blocker.Type = condition.Ready
		return append(own, blocker)
	}
	if hasRouted && condition.IsTrue(namespace, condition.Provisioned) {
		return append(own, condition.True(condition.Ready, ReasonReady, condition.WithTrace("Functions in this namespace are served.", condition.TraceOf(namespace))))
	}
	return own
}

func (r *Role) writeStatus(ctx context.Context, namespace *corev1.Namespace, phase sidecar.Phase) error {
	wanted := r.wanted(namespace, phase)
	transitions := slices.DeleteFunc(slices.Clone(wanted), func(c condition.Condition) bool {
		current := condition.Find(namespace, c.Type)
		return c.Type == condition.RefusedRoutes || (current.Status == c.Status && current.Reason == c.Reason)
	})
	write := func(ctx context.Context) error {
		_, err := r.writer.Write(ctx, namespace, wanted...)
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

func (r *Role) announce(ctx context.Context, namespace *corev1.Namespace, transitions []condition.Condition) {
	for _, c := range transitions {
		switch {
		case c.Reason == ReasonWithdrawn && c.Type == condition.Routed:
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
