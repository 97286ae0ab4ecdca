package check

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/provisioner/contract"
)

const (
	permissionsCheck check = "rights"
	delegationCheck  check = "delegation"

	reviewsAtOnce = 8
)

// audit compares the permissions of one component's ServiceAccount with those that contract.Of requires.
type audit struct {
	component   fission.Component
	account     contract.Account
	permissions []contract.Permission
	missing     []contract.Missing
	// err is set if one of the scopes could not be checked.
	err error
}

func (c *cluster) audit(ctx context.Context, component fission.Component) audit {
	rules := contract.Of(component).For(c.serving())
	a := audit{component: component, account: contract.Account{Namespace: c.fissionNamespace, Name: component.Account()}, permissions: rules.Permissions()}
	for _, scope := range contract.Scopes {
		permissions := rules.In(scope).Permissions()
		var err error
		if scope == contract.Tenant {
			permissions, err = contract.NotInTenantRole(ctx, c.client, permissions, component)
		} else {
			permissions, err = c.denied(ctx, a.account, permissions, c.namespaceOf(scope))
		}
		if err != nil {
			a.err = err
		}
		for _, permission := range permissions {
			a.missing = append(a.missing, contract.Missing{Account: a.account, Permission: permission})
		}
	}
	return a
}

func (c *cluster) namespaceOf(scope contract.Scope) string {
	if scope == contract.FissionNamespace {
		return c.fissionNamespace
	}
	return metav1.NamespaceAll
}

// denied returns the permissions that the ServiceAccount lacks. It uses access reviews, so it sees what is effective, not
// only what the roles say.
func (c *cluster) denied(ctx context.Context, account contract.Account, permissions []contract.Permission, namespace string) ([]contract.Permission, error) {
	refused := make([]bool, len(permissions))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(reviewsAtOnce)
	for i, permission := range permissions {
		group.Go(func() error {
			for _, question := range permission.Questions(namespace) {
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
	var lacking []contract.Permission
	for i, permission := range permissions {
		if refused[i] {
			lacking = append(lacking, permission)
		}
	}
	return lacking, nil
}

// review uses a LocalSubjectAccessReview where possible, because a namespace's admin is allowed to create one.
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

func (c *cluster) componentPermissions(context.Context) []finding {
	var findings []finding
	for _, a := range c.audits() {
		findings = append(findings, a.findings()...)
	}
	if c.workloadsErr != nil && len(c.workloads) == 0 {
		findings = append(findings, permissionsCheck.unknown("which other components need permissions", c.workloadsErr))
	}
	return findings
}

func (a audit) findings() []finding {
	var findings []finding
	delegates := a.component == fission.Executor && a.err == nil
	for _, missing := range a.missing {
		id := permissionsCheck
		if a.component == fission.Executor && isForDelegating(missing.Permission) {
			id, delegates = delegationCheck, false
		}
		findings = append(findings, id.lacks(missing, "").withFix("restore %s: nswatcher check --fix | kubectl apply -f -", roleOf(a.component, missing.Scope)))
	}
	if a.err != nil {
		findings = append(findings, permissionsCheck.unknown("the permissions of "+a.account.String(), a.err))
	}
	findings = orPass(findings, permissionsCheck.pass("%s has all %d of its permissions", a.account, len(a.permissions)))
	if delegates {
		findings = append(findings, delegationCheck.pass("%s may bind the chart's roles, and has every permission that it delegates", a.account))
	}
	return findings
}

func isForDelegating(permission contract.Permission) bool {
	return permission.Verb == "bind" || slices.ContainsFunc(contract.Delegates, func(d contract.Delegate) bool { return permission.CoveredBy(d.Rules.PolicyRules()) })
}

// lacks reports a missing permission. tenant is empty unless the permission is missing in one namespace only.
func (c check) lacks(m contract.Missing, tenant string) finding {
	where := m.Scope.Where()
	if tenant != "" {
		where = "in " + tenant
	}
	f := c.fail("%s may not %s %s", m.Account, m.Action(), where).withSymptom(m.Symptom)
	f.Permission = &missingPermission{Account: m.Account.String(), Verb: m.Verb, Resource: m.Resource, Names: m.Names, Scope: m.Scope, Namespace: tenant}
	return f
}

func roleOf(component fission.Component, scope contract.Scope) string {
	ref := roleRef(component, scope)
	return ref.Kind + " " + ref.Name
}
