package provisioner

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.opentelemetry.io/otel/attribute"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/report"
)

const (
	// retryTimeout is long enough for a new label or RoleBinding to reach every API server. The workqueue handles longer waits.
	retryTimeout = 2 * time.Second
	// callTimeout is just above the API server's own timeout, because that error names the webhook that hangs.
	// A shorter timeout would also never get past a slow webhook with failurePolicy Ignore.
	callTimeout = 35 * time.Second
)

// PolicyPrefix starts the names of the chart's admission policies.
const PolicyPrefix = names.Product + "-"

var errNotEffective = errors.New("the RoleBinding exists but is not effective yet")

// retry repeats call for up to retryTimeout while its error is retryable. Each retry gets a span.
func retry(ctx context.Context, call func(context.Context) error) error {
	bounded := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return call(ctx)
	}
	waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(3*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(retryTimeout/4), backoff.WithMaxElapsedTime(retryTimeout))
	var last error
	return backoff.Retry(func() error {
		if last == nil {
			last = bounded(ctx)
		} else {
			last = report.Step(ctx, "retry", bounded, attribute.String("after", last.Error()))
		}
		if last != nil && !isRetryable(last) {
			return backoff.Permanent(last)
		}
		return last
	}, backoff.WithContext(waits, ctx))
}

func isRetryable(err error) bool {
	if apierrors.IsNotFound(err) {
		// Until the bind permission is effective, creating a RoleBinding needs its Role, which is being created in parallel.
		return !isNamespaceDeleted(err)
	}
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, errNotEffective) ||
		lacksPermission(err) || mentions(err, "ValidatingAdmissionPolicy '"+PolicyPrefix) || mentions(err, "status unknown for quota")
}

// The API server gives most refusals the same code, so only their text tells them apart.
func mentions(err error, text string) bool { return strings.Contains(err.Error(), text) }

func lacksPermission(err error) bool {
	return apierrors.IsForbidden(err) && (mentions(err, `" cannot `) || mentions(err, "attempting to grant RBAC permissions"))
}

func isNamespaceDeleted(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces" {
		return true
	}
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// Explain turns an error into a report.Problem with a reason and a fix. doing is a phrase such as "ensure Role/nswatcher-fetcher".
func Explain(doing string, err error) error {
	if err == nil || report.ReasonOf(err, "") != "" {
		return err
	}
	reason, fix := reasons.APIError, "It will be tried again."
	switch {
	case errors.Is(err, errNotEffective):
		reason, fix = reasons.BindingNotInForce, "Run `nswatcher check` to see what the chart's roles lack."
	case mentions(err, "exceeded quota") || mentions(err, "status unknown for quota"):
		reason, fix = reasons.QuotaExceeded, "Raise the ResourceQuota; onboarding then continues automatically."
	case mentions(err, "failed calling webhook"):
		reason, fix = reasons.WebhookFailed, "Repair that webhook or exempt this namespace from it; onboarding then continues automatically."
	case mentions(err, "denied the request") || mentions(err, "denied request"):
		reason, fix = reasons.AdmissionDenied, "Have that webhook or policy allow the object; onboarding then continues automatically."
	case lacksPermission(err):
		reason, fix = reasons.MissingRight, "`nswatcher check --fix` prints the fix."
	case errors.Is(err, context.DeadlineExceeded) || apierrors.IsTimeout(err):
		fix = "The API server is overloaded, or an admission webhook hangs. It will be tried again."
	}
	return report.Problemf(reason, "Cannot %s: %w. %s", doing, err, fix)
}
