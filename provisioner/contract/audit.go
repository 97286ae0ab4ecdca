package contract

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// Missing is a permission of the contract that a ServiceAccount lacks.
type Missing struct {
	Account Account
	Permission
}

func (m Missing) String() string {
	return fmt.Sprintf("%s may not %s %s: %s.", m.Account, m.Action(), m.Scope.Where(), m.Symptom)
}

// A SelfSubjectRulesReview needs a namespace. For one that does not exist, it returns only the cluster-wide rules.
const nonexistentNamespace = names.Product + "-audit-of-cluster-wide-rights"

// Audit lists the permissions of the contract that a component lacks. The client must authenticate as the
// component's ServiceAccount. Audit makes three requests if nothing is missing.
func Audit(ctx context.Context, client kubernetes.Interface, c fission.Component, serving fission.Serving, fissionNamespace string) ([]Missing, error) {
	var missing []Missing
	for _, scope := range Scopes {
		permissions := Of(c).For(serving).In(scope).Permissions()
		var err error
		switch scope {
		case Cluster:
			permissions, err = notHeld(ctx, client, permissions, nonexistentNamespace, metav1.NamespaceAll)
		case FissionNamespace:
			permissions, err = notHeld(ctx, client, permissions, fissionNamespace, fissionNamespace)
		case Tenant:
			if permissions, err = NotInTenantRole(ctx, client, permissions, c); apierrors.IsForbidden(err) {
				err = nil // The Cluster scope already reports the missing permission to read this role.
			}
		}
		if err != nil {
			return nil, fmt.Errorf("auditing the permissions of %s: %w", c.Account(), err)
		}
		for _, permission := range permissions {
			missing = append(missing, Missing{Account: Account{Namespace: fissionNamespace, Name: c.Account()}, Permission: permission})
		}
	}
	return missing, nil
}

func notHeld(ctx context.Context, client kubernetes.Interface, permissions []Permission, rulesOf, namespace string) ([]Permission, error) {
	reviews := client.AuthorizationV1()
	listed, err := reviews.SelfSubjectRulesReviews().Create(ctx,
		&authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: rulesOf}}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	var rules []rbacv1.PolicyRule
	for _, r := range listed.Status.ResourceRules {
		rules = append(rules, rbacv1.PolicyRule{Verbs: r.Verbs, APIGroups: r.APIGroups, Resources: r.Resources, ResourceNames: r.ResourceNames})
	}

	var lacking []Permission
	for _, permission := range notCovered(permissions, rules) {
		// An authorizer other than RBAC may allow what no rule shows.
		for _, question := range permission.Questions(namespace) {
			answer, err := reviews.SelfSubjectAccessReviews().Create(ctx,
				&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: question}}, metav1.CreateOptions{})
			if err != nil {
				return nil, err
			}
			if !answer.Status.Allowed {
				lacking = append(lacking, permission)
				break
			}
		}
	}
	return lacking, nil
}

// NotInTenantRole returns those of the permissions that the component's ClusterRole for managed namespaces lacks.
// It reads the role, because there may be no managed namespace to ask about yet.
func NotInTenantRole(ctx context.Context, client kubernetes.Interface, permissions []Permission, c fission.Component) ([]Permission, error) {
	if len(permissions) == 0 {
		return nil, nil
	}
	role, err := client.RbacV1().ClusterRoles().Get(ctx, TenantRoleName(c), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return permissions, nil
	case err != nil:
		return nil, err
	}
	return notCovered(permissions, role.Rules), nil
}

func notCovered(permissions []Permission, rules []rbacv1.PolicyRule) []Permission {
	var lacking []Permission
	for _, permission := range permissions {
		if !permission.CoveredBy(rules) {
			lacking = append(lacking, permission)
		}
	}
	return lacking
}
