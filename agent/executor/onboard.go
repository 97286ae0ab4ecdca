package executor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
)

const (
	// Repairs in a namespace are rate-limited: a burst of repairBurst, and then one in each repairInterval.
	repairBurst    = 15
	repairInterval = 10 * time.Second
	// tracedRetries limits the retries in one trace, so that it can still be opened if a namespace is blocked for days.
	tracedRetries = 50
)

// serve keeps a Managed or Static namespace provisioned. A Static one is provisioned too, so
// that it is ready when it is removed from Fission's list.
func (r *role) serve(ctx context.Context, namespace *corev1.Namespace, phase sidecar.Phase) error {
	if r.Serving == fission.NotServed {
		return r.write(ctx, namespace, trace.TraceID{}, condition.False(condition.Provisioned, ReasonUnsupported, r.Unsupported+"."))
	}
	components := r.componentsFor(namespace.Name)
	inPlace := r.backend.InPlace(namespace, components)
	if !r.Namespaces.IsSelected(namespace) {
		return r.finishReconcile(ctx, namespace, phase, condition.TraceOf(namespace), r.pausedCondition(namespace, inPlace))
	}
	if r.provisioner.NeedsClaim(namespace) {
		r.unclaimed.Add(namespace.Name)
	}
	if inPlace && condition.IsTrue(namespace, condition.Provisioned) {
		r.replacePodsOf(ctx, namespace, nil)
		return r.finishReconcile(ctx, namespace, phase, condition.TraceOf(namespace), provisioned(phase))
	}
	return r.provision(ctx, namespace, phase, components)
}

func (r *role) provision(ctx context.Context, namespace *corev1.Namespace, phase sidecar.Phase, components []fission.Component) (err error) {
	if wait := r.repairDelay(namespace); wait > 0 {
		r.Queue.AddAfter(namespace.Name, wait)
		return r.finishReconcile(ctx, namespace, phase, condition.TraceOf(namespace), condition.False(condition.Provisioned, ReasonContested, fmt.Sprintf(
			"Something keeps undoing the repair of nswatcher's ServiceAccounts, Roles or RoleBindings, so they are now repaired only every %s. Configure that controller to ignore objects labelled %s=%s.",
			repairInterval, names.ManagedByLabel, names.Product)))
	}

	ctx, span, traceID := r.beginAttempt(ctx, namespace)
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
		outcome = condition.False(condition.Provisioned, report.ReasonOf(failure, ReasonFailed), failure.Error())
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
func (r *role) beginAttempt(ctx context.Context, namespace *corev1.Namespace) (context.Context, trace.Span, trace.TraceID) {
	item := sidecar.Turn(ctx)
	before := condition.Find(namespace, condition.Provisioned)
	earlier := condition.TraceOf(namespace)
	repairing := isRepair(namespace)

	if !repairing && before.Reason != sidecar.ReasonOffboarding && earlier.IsValid() {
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
		r.Reporter.Normal(ctx, report.About(namespace), ReasonSeen, "The namespace has the label "+r.Live.Get().Selector+", so it is being onboarded.")
	}
	return ctx, span, report.TraceID(ctx)
}

// isRepair reports whether the namespace has been provisioned, and has not failed or lost the label since.
func isRepair(namespace *corev1.Namespace) bool {
	before := condition.Find(namespace, condition.Provisioned)
	return before.Status == corev1.ConditionTrue || before.Reason == ReasonContested
}

func provisioned(phase sidecar.Phase) condition.Condition {
	if phase == sidecar.Static {
		return condition.True(condition.Provisioned, ReasonServedByHost,
			"The namespace is on Fission's own list, so Fission serves it with no shard. It is provisioned, and may be taken off that list.")
	}
	return condition.True(condition.Provisioned, ReasonProvisioned,
		"Bound Fission's components, ensured the ServiceAccounts "+names.FetcherAccount+" and "+names.BuilderAccount+" with their Roles, and verified each binding.")
}

// finishReconcile lets the shard run, and writes the outcome together with any shard or workload problems.
func (r *role) finishReconcile(ctx context.Context, namespace *corev1.Namespace, phase sidecar.Phase, id trace.TraceID, outcome condition.Condition) error {
	var conditions []condition.Condition
	if phase == sidecar.Managed {
		// A running shard keeps running while a repair fails, because its warm functions still answer.
		if r.runner != nil && outcome.Status == corev1.ConditionTrue && r.holds(namespace) {
			if _, err := r.runner.allowOrMoveShard(ctx, namespace); err != nil {
				return err
			}
		}
		conditions = append(conditions, r.ShardConditions(namespace.Name)...)
		conditions = append(conditions, r.workloads.conditions(namespace)...)
	}

	changed, err := r.writeConditions(ctx, namespace, id, outcome, conditions...)
	if err != nil {
		return err
	}
	for i := range changed {
		if changed[i].Reason == sidecar.ReasonPaused {
			changed[i].Status = corev1.ConditionFalse // Record a Warning: the namespace is served, but someone must act.
		}
	}
	r.Reporter.Conditions(ctx, namespace, changed)
	if condition.Find(namespace, condition.Workloads).Type != "" && !slices.ContainsFunc(conditions, func(c condition.Condition) bool { return c.Type == condition.Workloads }) {
		r.Reporter.Normal(ctx, report.About(namespace), ReasonWorkloadsHealed, "No function pod is blocked any more.")
	}
	return nil
}

// repairDelay is how long the next repair must wait.
func (r *role) repairDelay(namespace *corev1.Namespace) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.namespaceStates[namespace.Name]
	if n == nil || n.uid != namespace.UID || n.repairs == nil {
		return 0
	}
	return time.Duration((1 - n.repairs.Tokens()) * float64(repairInterval))
}

// allowRepair counts one repair. If there have been too many, it requeues the namespace and returns false.
func (r *role) allowRepair(namespace *corev1.Namespace) bool {
	if wait := r.repairDelay(namespace); wait > 0 {
		r.Queue.AddAfter(namespace.Name, wait)
		return false
	}
	r.countRepair(namespace)
	return true
}

func (r *role) countRepair(namespace *corev1.Namespace) {
	n := r.stateFor(namespace)
	if n.repairs == nil {
		n.repairs = rate.NewLimiter(rate.Every(repairInterval), repairBurst)
	}
	n.repairs.Allow()
}
