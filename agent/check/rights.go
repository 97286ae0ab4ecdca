package check

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/provisioner"
)

const (
	rightsCheck     check = "rights"
	delegationCheck check = "delegation"

	reviewsAtOnce = 8
)

// audit is how one component's account stands to the contract.
type audit struct {
	component fission.Component
	account   provisioner.Account
	rights    []provisioner.Right
	missing   []provisioner.Missing
	// err is why some scope could not be looked at.
	err error
}

func (c *cluster) audit(ctx context.Context, component fission.Component) audit {
	grants := provisioner.Contract(component).For(c.serving())
	a := audit{component: component, account: provisioner.Account{Namespace: c.home, Name: component.Account()}, rights: grants.Rights()}
	for _, scope := range provisioner.Scopes {
		rights := grants.In(scope).Rights()
		var err error
		if scope == provisioner.Tenant {
			rights, err = provisioner.NotInTenantRole(ctx, c.client, rights, component)
		} else {
			rights, err = c.denied(ctx, a.account, rights, c.namespaceOf(scope))
		}
		if err != nil {
			a.err = err
		}
		for _, right := range rights {
			a.missing = append(a.missing, provisioner.Missing{Account: a.account, Right: right})
		}
	}
	return a
}

func (c *cluster) namespaceOf(scope provisioner.Scope) string {
	if scope == provisioner.Home {
		return c.home
	}
	return metav1.NamespaceAll
}

// denied asks the cluster's authorizers, so it sees what is in force and not only what is written.
func (c *cluster) denied(ctx context.Context, account provisioner.Account, rights []provisioner.Right, namespace string) ([]provisioner.Right, error) {
	refused := make([]bool, len(rights))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(reviewsAtOnce)
	for i, right := range rights {
		group.Go(func() error {
			for _, question := range right.Questions(namespace) {
				if allowed, err := c.review(ctx, account.Review(question)); !allowed {
					refused[i] = true
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var lacking []provisioner.Right
	for i, right := range rights {
		if refused[i] {
			lacking = append(lacking, right)
		}
	}
	return lacking, nil
}

// review keeps to a namespace where it can, which that namespace's admin may do.
func (c *cluster) review(ctx context.Context, spec authorizationv1.SubjectAccessReviewSpec) (bool, error) {
	reviews := c.client.AuthorizationV1()
	if namespace := spec.ResourceAttributes.Namespace; namespace != "" {
		question := &authorizationv1.LocalSubjectAccessReview{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: spec}
		answer, err := reviews.LocalSubjectAccessReviews(namespace).Create(ctx, question, metav1.CreateOptions{})
		return err == nil && answer.Status.Allowed, err
	}
	answer, err := reviews.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	return err == nil && answer.Status.Allowed, err
}

func (c *cluster) accountRights(context.Context) []finding {
	var findings []finding
	for _, a := range c.audits() {
		findings = append(findings, a.findings()...)
	}
	if c.workloadsErr != nil && len(c.workloads) == 0 {
		findings = append(findings, rightsCheck.unknown("which other components need rights", c.workloadsErr))
	}
	return findings
}

func (a audit) findings() []finding {
	var findings []finding
	delegates := a.component == fission.Executor && a.err == nil
	for _, missing := range a.missing {
		id := rightsCheck
		if a.component == fission.Executor && isForDelegating(missing.Right) {
			id, delegates = delegationCheck, false
		}
		findings = append(findings, id.lacks(missing, "").curedBy("restore %s: nswatcher check --fix | kubectl apply -f -", roleOf(a.component, missing.Scope)))
	}
	if a.err != nil {
		findings = append(findings, rightsCheck.unknown("the rights of "+a.account.String(), a.err))
	}
	findings = orElse(findings, rightsCheck.pass("%s holds all %d of its rights", a.account, len(a.rights)))
	if delegates {
		findings = append(findings, delegationCheck.pass("%s may bind the chart's roles, and holds each right that it delegates", a.account))
	}
	return findings
}

func isForDelegating(right provisioner.Right) bool {
	return right.Verb == "bind" || slices.ContainsFunc(provisioner.Delegates, func(d provisioner.Delegate) bool { return right.CoveredBy(d.Grants.Rules()) })
}

// lacks reports a missing right. tenant is empty unless the right is lacking in one namespace only.
func (c check) lacks(m provisioner.Missing, tenant string) finding {
	where := m.Scope.Where()
	if tenant != "" {
		where = "in " + tenant
	}
	f := c.fail("%s may not %s %s", m.Account, m.Action(), where).causing(m.Symptom)
	f.Right = &hole{Account: m.Account.String(), Verb: m.Verb, Resource: m.Resource, Names: m.Names, Scope: m.Scope, Namespace: tenant}
	return f
}

func roleOf(component fission.Component, scope provisioner.Scope) string {
	ref := roleRef(component, scope)
	return ref.Kind + " " + ref.Name
}
