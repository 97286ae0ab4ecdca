package provisioner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
)

// Result lists what Ensure wrote, as "Kind/name".
type Result struct {
	Created []string
	// Repaired lists objects that had been edited, and deleted objects that every provisioned namespace must have.
	Repaired []string
	// NewAccounts names the ServiceAccounts that were created, whether for the first time or as a repair.
	NewAccounts []string
	// Terminating is true if the namespace turned out to be terminating or gone, so nothing was verified.
	Terminating bool
}

// Ensure creates the RoleBindings of the executor and the given components and the objects of the Delegates,
// then verifies that every RoleBinding is effective. It writes only what is missing or wrong.
// An error is a report.Problem, and the Result then lists what was written before the failure.
func (p *Provisioner) Ensure(ctx context.Context, ns *corev1.Namespace, components []fission.Component) (Result, error) {
	r := ensureRun{Provisioner: p, ns: ns, repairing: condition.IsTrue(ns, condition.Provisioned) && p.HasOurObjects(ns.Name)}
	err := r.steps(ctx, p.bindingsOf(components))
	if err == nil && p.hasRetired(ns) {
		err = Explain("remove "+p.retired.String(), retry(ctx, func(ctx context.Context) error { return p.retired.remove(ctx, ns, false) }))
	}
	if isNamespaceDeleted(err) {
		return Result{Terminating: true}, nil
	}
	if len(r.result.Repaired) > 0 {
		p.options.Reporter.Normal(ctx, report.About(ns), reasons.Repaired,
			"Restored "+strings.Join(r.result.Repaired, ", ")+", found missing or changed.")
	}
	return r.result, err
}

// ensureRun holds the state of one call to Ensure.
type ensureRun struct {
	*Provisioner
	ns        *corev1.Namespace
	repairing bool
	result    Result
}

func (r *ensureRun) steps(ctx context.Context, components []binding) error {
	err := report.Step(ctx, "bind components", func(ctx context.Context) error {
		return r.ensureAll(ctx, objectsOf(components), reasons.ComponentsBound, "Bound Fission's components")
	})
	if err != nil {
		return err
	}
	err = report.Step(ctx, "ensure accounts", func(ctx context.Context) error {
		return r.ensureAll(ctx, r.delegated, reasons.AccountsEnsured, "Ensured the ServiceAccounts of function and builder pods")
	})
	if err != nil {
		return err
	}
	return report.Step(ctx, "verify", func(ctx context.Context) error {
		return inParallel(slices.Concat(components, r.delegateBindings), func(_ int, b binding) error { return r.review(ctx, b) })
	})
}

func (r *ensureRun) ensureAll(ctx context.Context, objects []managedObject, reason, done string) error {
	pending := slices.DeleteFunc(slices.Clone(objects), func(m managedObject) bool { return m.cached(r.ns.Name).isUsable() })
	outcomes := make([]outcome, len(pending))
	err := inParallel(pending, func(i int, m managedObject) error {
		return stepOn(ctx, "ensure", m, func(ctx context.Context) error {
			return Explain("ensure "+m.String(), retry(ctx, func(ctx context.Context) error {
				did, err := m.ensure(ctx, r.ns)
				if err == nil {
					outcomes[i] = did
				}
				return err
			}))
		})
	})

	createdBefore := len(r.result.Created)
	for i, m := range pending {
		r.addToResult(m, outcomes[i])
	}
	if err == nil && len(r.result.Created) > createdBefore {
		r.options.Reporter.Normal(ctx, report.About(r.ns), reason, done+": "+r.describe(objects)+".")
	}
	return err
}

func (r *ensureRun) addToResult(m managedObject, did outcome) {
	switch {
	case did == untouched:
	case did == created && (!r.repairing || !r.isEssential(m)):
		r.result.Created = append(r.result.Created, m.String())
	default:
		r.result.Repaired = append(r.result.Repaired, m.String())
	}
	if account, ok := strings.CutPrefix(m.String(), "ServiceAccount/"); ok && did == created {
		r.result.NewAccounts = append(r.result.NewAccounts, account)
	}
}

func (r *ensureRun) describe(objects []managedObject) string {
	descriptions := make([]string, len(objects))
	for i, m := range objects {
		descriptions[i] = m.String()
		if m.cached(r.ns.Name) == Borrowed {
			descriptions[i] += " (already there, left as it is)"
		}
	}
	return strings.Join(descriptions, ", ")
}

func (r *ensureRun) review(ctx context.Context, b binding) error {
	account := b.shape.accountIn(r.ns.Name)
	question := &authorizationv1.LocalSubjectAccessReview{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.ns.Name},
		Spec:       account.Review(b.probe.Questions(r.ns.Name)[0]),
	}
	return stepOn(ctx, "review", b, func(ctx context.Context) error {
		return Explain("verify "+b.String(), retry(ctx, func(ctx context.Context) error {
			answer, err := r.client.AuthorizationV1().LocalSubjectAccessReviews(r.ns.Name).Create(ctx, question, metav1.CreateOptions{})
			if err != nil || answer.Status.Allowed {
				return err
			}
			return fmt.Errorf("%w, since %s may not %s", errNotEffective, account, b.probe.Action())
		}))
	})
}
