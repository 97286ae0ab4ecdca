package provisioner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
)

// The reasons of the provisioner's Events.
const (
	ReasonComponentsBound = "ComponentsBound"
	ReasonAccountsEnsured = "AccountsEnsured"
	ReasonRepaired        = "Repaired"
)

// Result tells what Ensure wrote, as "Kind/name".
type Result struct {
	Created []string
	// Repaired had been changed, or is what every provisioned namespace has and had been deleted.
	Repaired []string
	// NewAccounts names the ServiceAccounts that were created, for whichever cause.
	NewAccounts []string
	// Terminating says that the namespace turned out to be on its way out, so nothing was verified.
	Terminating bool
}

// Ensure binds the executor and the components, ensures the Delegates and verifies every binding. It writes
// only what is missing or wrong. An error is a report.Problem, and comes with what was done before it.
func (p *Provisioner) Ensure(ctx context.Context, ns *corev1.Namespace, components []fission.Component) (Result, error) {
	r := run{Provisioner: p, ns: ns, repairing: condition.IsTrue(ns, condition.Provisioned) && p.Holds(ns.Name)}
	err := r.steps(ctx, p.bindingsOf(components))
	if namespaceIsGoing(err) {
		return Result{Terminating: true}, nil
	}
	if len(r.result.Repaired) > 0 {
		p.options.Reporter.Normal(ctx, report.About(ns), ReasonRepaired,
			"Restored "+strings.Join(r.result.Repaired, ", ")+", found missing or changed.")
	}
	return r.result, err
}

// run is one call of Ensure.
type run struct {
	*Provisioner
	ns        *corev1.Namespace
	repairing bool
	result    Result
}

func (r *run) steps(ctx context.Context, components []binding) error {
	err := report.Step(ctx, "bind components", func(ctx context.Context) error {
		return r.ensureAll(ctx, slotsOf(components), ReasonComponentsBound, "Bound Fission's components")
	})
	if err != nil {
		return err
	}
	err = report.Step(ctx, "ensure accounts", func(ctx context.Context) error {
		return r.ensureAll(ctx, r.delegated, ReasonAccountsEnsured, "Ensured the accounts of function and builder pods")
	})
	if err != nil {
		return err
	}
	return report.Step(ctx, "verify", func(ctx context.Context) error {
		return together(slices.Concat(components, r.delegateBindings), func(_ int, b binding) error { return r.review(ctx, b) })
	})
}

func (r *run) ensureAll(ctx context.Context, slots []slot, reason, done string) error {
	pending := slices.DeleteFunc(slices.Clone(slots), func(s slot) bool { return s.cached(r.ns.Name).serves() })
	outcomes := make([]outcome, len(pending))
	err := together(pending, func(i int, s slot) error {
		return report.Step(ctx, "ensure", func(ctx context.Context) error {
			return explain("ensure "+s.String(), persist(ctx, func(ctx context.Context) error {
				did, err := s.ensure(ctx, r.ns)
				if err == nil {
					outcomes[i] = did
				}
				return err
			}))
		}, objectAttribute(s))
	})

	createdBefore := len(r.result.Created)
	for i, s := range pending {
		r.note(s, outcomes[i])
	}
	if err == nil && len(r.result.Created) > createdBefore {
		r.options.Reporter.Normal(ctx, report.About(r.ns), reason, done+": "+r.describe(slots)+".")
	}
	return err
}

func (r *run) note(s slot, did outcome) {
	switch {
	case did == untouched:
	case did == created && (!r.repairing || !r.isEssential(s)):
		r.result.Created = append(r.result.Created, s.String())
	default:
		r.result.Repaired = append(r.result.Repaired, s.String())
	}
	if account, ok := strings.CutPrefix(s.String(), "ServiceAccount/"); ok && did == created {
		r.result.NewAccounts = append(r.result.NewAccounts, account)
	}
}

func (r *run) describe(slots []slot) string {
	objects := make([]string, len(slots))
	for i, s := range slots {
		objects[i] = s.String()
		if s.cached(r.ns.Name) == Borrowed {
			objects[i] += " (already there, left as it is)"
		}
	}
	return strings.Join(objects, ", ")
}

func (r *run) review(ctx context.Context, b binding) error {
	account := b.shape.accountIn(r.ns.Name)
	question := &authorizationv1.LocalSubjectAccessReview{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.ns.Name},
		Spec:       account.Review(b.proof.Questions(r.ns.Name)[0]),
	}
	return report.Step(ctx, "review", func(ctx context.Context) error {
		return explain("verify "+b.String(), persist(ctx, func(ctx context.Context) error {
			answer, err := r.client.AuthorizationV1().LocalSubjectAccessReviews(r.ns.Name).Create(ctx, question, metav1.CreateOptions{})
			if err != nil || answer.Status.Allowed {
				return err
			}
			return fmt.Errorf("%w, since %s may not %s", errNotInForce, account, b.proof.Action())
		}))
	}, objectAttribute(b))
}
