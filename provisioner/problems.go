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

	"nswatcher/internal/names"
	"nswatcher/internal/report"
)

// The reasons of the Problems that the provisioner returns.
const (
	ReasonQuotaExceeded   = "QuotaExceeded"
	ReasonAdmissionDenied = "AdmissionDenied"
	ReasonWebhookFailed   = "WebhookFailed"
	ReasonMissingRight    = "MissingRight"
	ReasonConflict        = "ObjectConflict"
	ReasonNotInForce      = "BindingNotInForce"
	ReasonAPIError        = "APIError"
)

const (
	// patience covers a fresh label or binding on its way to every API server. Longer waits are the queue's.
	patience = 2 * time.Second
	// callTimeout is just past the API server's own limit, whose error names a webhook that hangs.
	// A shorter one would also never get past a slow webhook that is allowed to fail.
	callTimeout = 35 * time.Second
)

// PolicyPrefix starts the names of the chart's admission policies.
const PolicyPrefix = names.Product + "-"

var errNotInForce = errors.New("the authorizer does not honour it")

// persist repeats call, with a span for each retry, while its failure is one that passes by itself.
func persist(ctx context.Context, call func(context.Context) error) error {
	bounded := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return call(ctx)
	}
	waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(3*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(patience/4), backoff.WithMaxElapsedTime(patience))
	var last error
	return backoff.Retry(func() error {
		if last == nil {
			last = bounded(ctx)
		} else {
			last = report.Step(ctx, "retry", bounded, attribute.String("after", last.Error()))
		}
		if last != nil && !passes(last) {
			return backoff.Permanent(last)
		}
		return last
	}, backoff.WithContext(waits, ctx))
}

func passes(err error) bool {
	if apierrors.IsNotFound(err) {
		// Until the right to bind is in force, a binding needs its Role, which is being made beside it.
		return !namespaceIsGoing(err)
	}
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, errNotInForce) ||
		lacksRight(err) || mentions(err, "ValidatingAdmissionPolicy '"+PolicyPrefix) || mentions(err, "status unknown for quota")
}

// The API server gives most refusals the same code, so only their text tells them apart.
func mentions(err error, text string) bool { return strings.Contains(err.Error(), text) }

func lacksRight(err error) bool {
	return apierrors.IsForbidden(err) && (mentions(err, `" cannot `) || mentions(err, "attempting to grant RBAC permissions"))
}

func namespaceIsGoing(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces" {
		return true
	}
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// explain gives a failure its reason and its cure. doing is such as "ensure Role/nswatcher-fetcher".
func explain(doing string, err error) error {
	if err == nil || report.ReasonOf(err, "") != "" {
		return err
	}
	reason, cure := ReasonAPIError, "It will be tried again."
	switch {
	case errors.Is(err, errNotInForce):
		reason, cure = ReasonNotInForce, "Run `nswatcher check` to see what the chart's roles lack."
	case mentions(err, "exceeded quota") || mentions(err, "status unknown for quota"):
		reason, cure = ReasonQuotaExceeded, "Raise the ResourceQuota; onboarding then goes on by itself."
	case mentions(err, "failed calling webhook"):
		reason, cure = ReasonWebhookFailed, "Repair that webhook or exempt this namespace from it; onboarding then goes on by itself."
	case mentions(err, "denied the request") || mentions(err, "denied request"):
		reason, cure = ReasonAdmissionDenied, "Have that webhook or policy allow the object; onboarding then goes on by itself."
	case lacksRight(err):
		reason, cure = ReasonMissingRight, "`nswatcher check --fix` prints the cure."
	case errors.Is(err, context.DeadlineExceeded) || apierrors.IsTimeout(err):
		cure = "The API server is overloaded, or an admission webhook hangs. It will be tried again."
	}
	return report.Problemf(reason, "Cannot %s: %w. %s", doing, err, cure)
}
