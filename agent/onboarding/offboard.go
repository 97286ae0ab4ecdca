package onboarding

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/report"
)

const workloadsStay = "Fission goes on serving this namespace, and its function pods stay."

func (r *role) keepsWorkloads(namespace *corev1.Namespace) bool {
	return r.Namespaces.BelongsToFission(namespace.Name) || r.backend.KeepsWorkloads(namespace)
}

// announceLeaving writes the condition whose lastTransitionTime starts the grace period. Its message follows the
// outcome for the pods, which changes, for example, when the namespace joins Fission's list after losing the label.
func (r *role) announceLeaving(ctx context.Context, namespace *corev1.Namespace) error {
	selector, grace := r.Live.Get().Selector, r.Live.Get().Offboarding.GracePeriod.Duration
	message := fmt.Sprintf("The label %s is gone. In %s the function pods and nswatcher's objects are removed, unless the label is back.", selector, grace)
	if r.keepsWorkloads(namespace) {
		message = fmt.Sprintf("The label %s is gone. %s In %s nswatcher removes only its own objects.", selector, workloadsStay, grace)
	}
	changed, err := r.writeConditions(ctx, namespace, condition.TraceOf(namespace), condition.Record{}, leavingCondition(message))
	if len(changed) > 0 {
		r.Reporter.Normal(report.Join(ctx, condition.TraceOf(namespace)), report.About(namespace), reasons.Offboarding, message)
	}
	return err
}

func leavingCondition(message string) condition.Condition {
	return condition.False(condition.Provisioned, reasons.Offboarding, message)
}

// pausedCondition is the condition of a namespace that is still served although its label is gone. Nothing can be
// repaired there, because the admission policy allows writes only in labelled namespaces.
func (r *role) pausedCondition(namespace *corev1.Namespace, inPlace bool) condition.Condition {
	paused := condition.True(condition.Provisioned, reasons.OffboardingPaused, fmt.Sprintf(
		"Many namespaces have lost the label %s at once, so offboarding is paused. Fix the label or the selector, or confirm with: kubectl annotate namespace %s %s=%s.",
		r.Live.Get().Selector, namespace.Name, names.OffboardAnnotation, names.OffboardConfirmed))
	if !inPlace {
		paused.Status = corev1.ConditionFalse
	}
	return paused
}

func (r *role) offboard(ctx context.Context, namespace *corev1.Namespace) (err error) {
	ctx, span := report.Begin(ctx, "offboard", namespace)
	defer func() { report.End(span, err) }()

	if err := r.tearDown(ctx, namespace); err != nil {
		if latest, _ := r.Namespaces.Get(namespace.Name); latest == nil {
			return nil
		}
		if writeErr := r.write(ctx, namespace, condition.TraceOf(namespace), leavingCondition("Offboarding failed, and is being retried: "+err.Error())); writeErr != nil {
			return writeErr
		}
		return err
	}
	if _, err := r.Conditions.Write(ctx, namespace); err != nil {
		return err
	}
	r.forget(namespace.Name)
	message := "Removed what nswatcher and its shards made. Functions, Packages and triggers are untouched."
	if r.keepsWorkloads(namespace) {
		message = "Removed nswatcher's own objects. " + workloadsStay
	}
	r.Reporter.Normal(ctx, report.About(namespace), reasons.Offboarded, message)
	return nil
}

// tearDown removes the workloads first, while the RoleBindings still allow that.
func (r *role) tearDown(ctx context.Context, namespace *corev1.Namespace) error {
	r.Executor.AwaitWrites(namespace.Name)
	keepWorkloads, err := r.backend.Withdraw(ctx, namespace)
	if err != nil {
		return err
	}
	ownedByFission := r.Namespaces.BelongsToFission(namespace.Name)
	if !keepWorkloads && !ownedByFission {
		err := report.Step(ctx, "remove workloads", func(ctx context.Context) error { return r.workloads.remove(ctx, namespace.Name) })
		switch {
		case apierrors.IsForbidden(err):
			// The RoleBinding is gone, and the admission policy allows no new one without the label.
			if r.workloads.hasPods(namespace.Name) {
				r.Reporter.Warning(ctx, report.About(namespace), reasons.WorkloadsLeft, fmt.Sprintf(
					"Function pods may be left: %v. Remove them with: kubectl delete deployments,services,hpa,pods -n %s -l executorType.", err, namespace.Name))
			}
		case err != nil:
			return err
		}
	}
	return r.backend.Remove(ctx, namespace, ownedByFission)
}

// refuse reports that the namespace is protected, and removes whatever was provisioned in it earlier.
func (r *role) refuse(ctx context.Context, namespace *corev1.Namespace) error {
	if err := r.write(ctx, namespace, trace.TraceID{}, condition.False(condition.Provisioned, reasons.NamespaceProtected,
		"The namespace is protected: it is one of Kubernetes' or Fission's own, or is listed in protectedNamespaces. Remove the label "+r.Live.Get().Selector+".")); err != nil {
		return err
	}
	// Removals are rate-limited, because another controller may keep copying in objects that are
	// not marked with a namespace.
	if !r.backend.HasOurObjects(namespace.Name) || !r.allowRepair(namespace) {
		return nil
	}
	return r.tearDown(ctx, namespace)
}
