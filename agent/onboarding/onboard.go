package onboarding

import (
	"context"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/report"
	"nswatcher/queue"
)

// tracedRetries limits the retries in one trace, so that it can still be opened if a namespace is blocked for days.
const tracedRetries = 50

// serve keeps a Managed or Static namespace provisioned. A Static one is provisioned too, so
// that it is ready when it is removed from Fission's list.
func (r *role) serve(ctx context.Context, item queue.Item, namespace *corev1.Namespace, phase lifecycle.Phase) error {
	if r.Serving == fission.NotServed {
		return r.write(ctx, namespace, trace.TraceID{}, condition.False(condition.Provisioned, reasons.UnsupportedFission, r.Unsupported+"."))
	}
	components := r.componentsFor(namespace.Name)
	inPlace := r.backend.InPlace(namespace, components)
	if !r.Namespaces.IsSelected(namespace) {
		return r.finishReconcile(ctx, namespace, phase, condition.TraceOf(namespace), r.pausedCondition(namespace, inPlace))
	}
	if blocked, isBlocked := r.prunerBlock(namespace, phase); isBlocked {
		return r.write(ctx, namespace, trace.TraceID{}, blocked)
	}
	if r.backend.NeedsClaim(namespace) {
		r.unclaimed.Add(namespace.Name)
	}
	if inPlace && condition.IsTrue(namespace, condition.Provisioned) {
		r.replacePodsOf(ctx, namespace, nil)
		return r.finishReconcile(ctx, namespace, phase, condition.TraceOf(namespace), provisioned(phase))
	}
	return r.provision(ctx, item, namespace, phase, components)
}

func (r *role) provision(ctx context.Context, item queue.Item, namespace *corev1.Namespace, phase lifecycle.Phase, components []fission.Component) (err error) {
	if wait := r.repairDelay(namespace); wait > 0 {
		r.Queue.AddAfter(namespace.Name, wait)
		return r.finishReconcile(ctx, namespace, phase, condition.TraceOf(namespace), condition.False(condition.Provisioned, reasons.RepairContested, fmt.Sprintf(
			"Something keeps undoing the repair of nswatcher's ServiceAccounts, Roles or RoleBindings, so they are now repaired only every %s. Configure that controller to ignore objects labelled %s=%s.",
			repairInterval, names.ManagedByLabel, names.Product)))
	}

	ctx, span, traceID := r.beginAttempt(ctx, item, namespace)
	defer func() { report.End(span, err) }()
	result, failure := r.backend.Ensure(ctx, namespace, components)
	if latest, _ := r.Namespaces.Get(namespace.Name); result.Terminating || latest == nil || latest.UID != namespace.UID || ctx.Err() != nil {
		return nil
	} else if !r.Namespaces.IsSelected(latest) {
		return nil // The label is gone, so the admission policy refused the rest. The next reconcile offboards.
	}
	if len(result.Repaired) > 0 || (len(result.Created) > 0 && isRepair(namespace)) {
		r.countRepair(namespace)
	}

	outcome := provisioned(phase)
	if failure != nil {
		outcome = condition.False(condition.Provisioned, report.ReasonOf(failure, reasons.ProvisioningFailed), failure.Error())
	} else if condition.IsTrue(namespace, condition.Provisioned) {
		traceID = condition.TraceOf(namespace)
	}
	r.replacePodsOf(ctx, namespace, result.NewAccounts)
	err = report.Step(ctx, "write condition", func(ctx context.Context) error { return r.finishReconcile(ctx, namespace, phase, traceID, outcome) })
	if failure != nil {
		return failure
	}
	return err
}

// beginAttempt starts the trace of an onboarding, a repair or a later binding, or continues that of a failed attempt.
func (r *role) beginAttempt(ctx context.Context, item queue.Item, namespace *corev1.Namespace) (context.Context, trace.Span, trace.TraceID) {
	before := condition.Find(namespace, condition.Provisioned)
	earlier := condition.TraceOf(namespace)
	repairing := isRepair(namespace)

	if !repairing && before.Reason != reasons.Offboarding && earlier.IsValid() {
		if item.Failures > tracedRetries {
			unsampled := trace.SpanContextFromContext(report.Join(ctx, earlier)).WithTraceFlags(0)
			ctx = trace.ContextWithRemoteSpanContext(ctx, unsampled)
			return ctx, trace.SpanFromContext(ctx), earlier
		}
		ctx, span := report.Tracer().Start(report.Join(ctx, earlier), "retry",
			trace.WithAttributes(report.NamespaceAttribute(namespace.Name), attribute.Int("failures", item.Failures)))
		return ctx, span, earlier
	}

	name := "onboard"
	if repairing {
		name = "repair"
		if r.backend.InPlace(namespace, nil) {
			name = "bind"
		}
	}
	ctx, span := report.Begin(ctx, name, namespace, trace.WithTimestamp(item.Since))
	_, seen := report.Tracer().Start(ctx, "namespace seen", trace.WithTimestamp(item.Since))
	seen.End(trace.WithTimestamp(item.Since))
	_, queued := report.Tracer().Start(ctx, "queued", trace.WithTimestamp(item.Since))
	queued.End()
	if !repairing && item.Failures == 0 {
		r.Reporter.Normal(ctx, report.About(namespace), reasons.NamespaceSeen, "The namespace has the label "+r.Live.Get().Selector+", so it is being onboarded.")
	}
	return ctx, span, report.TraceID(ctx)
}

// isRepair reports whether the namespace has been provisioned, and has not failed or lost the label since.
func isRepair(namespace *corev1.Namespace) bool {
	before := condition.Find(namespace, condition.Provisioned)
	return before.Status == corev1.ConditionTrue || before.Reason == reasons.RepairContested
}

func provisioned(phase lifecycle.Phase) condition.Condition {
	if phase == lifecycle.Static {
		return condition.True(condition.Provisioned, reasons.ServedByHost,
			"The namespace is on Fission's own list, so Fission serves it itself. It is provisioned, and may be taken off that list.")
	}
	return condition.True(condition.Provisioned, reasons.Provisioned,
		"Bound Fission's components, ensured the ServiceAccounts "+names.FetcherAccount+" and "+names.BuilderAccount+" with their Roles, and verified each binding.")
}

// finishReconcile writes the outcome together with any problems of the function pods.
func (r *role) finishReconcile(ctx context.Context, namespace *corev1.Namespace, phase lifecycle.Phase, id trace.TraceID, outcome condition.Condition) error {
	var conditions []condition.Condition
	var record condition.Record
	if phase == lifecycle.Managed {
		conditions, record.SomePodsWork = r.workloads.conditions(namespace)
	}
	changed, err := r.writeConditions(ctx, namespace, id, record, outcome, conditions...)
	if err != nil {
		return err
	}
	for i := range changed {
		if changed[i].Reason == reasons.OffboardingPaused {
			changed[i].Status = corev1.ConditionFalse // Record a Warning: the namespace is served, but someone must act.
		}
	}
	r.Reporter.Conditions(ctx, namespace, changed)
	if condition.Find(namespace, condition.Workloads).Type != "" && !slices.ContainsFunc(conditions, func(c condition.Condition) bool { return c.Type == condition.Workloads }) {
		r.Reporter.Normal(ctx, report.About(namespace), reasons.WorkloadsRecovered, "No function pod is blocked any more.")
	}
	return nil
}
