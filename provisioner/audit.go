package provisioner

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/fission"
	"nswatcher/internal/names"
)

// Missing is a right of the contract that an account lacks.
type Missing struct {
	Account Account
	Right
}

func (m Missing) String() string {
	return fmt.Sprintf("%s may not %s %s: %s.", m.Account, m.Action(), m.Scope.Where(), m.Symptom)
}

// A review of rules needs a namespace. In one that does not exist, only cluster-wide rules show.
const nowhere = names.Product + "-audit-of-cluster-wide-rights"

// Audit lists what the caller, who must be the component's account, lacks of the contract.
// It takes three requests while nothing is missing.
func Audit(ctx context.Context, client kubernetes.Interface, c fission.Component, serving fission.Serving, fissionNamespace string) ([]Missing, error) {
	var missing []Missing
	for _, scope := range Scopes {
		rights := Contract(c).For(serving).In(scope).Rights()
		var err error
		switch scope {
		case Cluster:
			rights, err = notHeld(ctx, client, rights, nowhere, metav1.NamespaceAll)
		case Home:
			rights, err = notHeld(ctx, client, rights, fissionNamespace, fissionNamespace)
		case Tenant:
			if rights, err = NotInTenantRole(ctx, client, rights, c); apierrors.IsForbidden(err) {
				err = nil // Reading the role is in the contract too, so this is reported with the Cluster scope.
			}
		}
		if err != nil {
			return nil, fmt.Errorf("auditing the rights of %s: %w", c.Account(), err)
		}
		for _, right := range rights {
			missing = append(missing, Missing{Account: Account{Namespace: fissionNamespace, Name: c.Account()}, Right: right})
		}
	}
	return missing, nil
}

func notHeld(ctx context.Context, client kubernetes.Interface, rights []Right, rulesOf, namespace string) ([]Right, error) {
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

	var lacking []Right
	for _, right := range notCovered(rights, rules) {
		// An authorizer other than RBAC may allow what no rule shows.
		for _, question := range right.Questions(namespace) {
			answer, err := reviews.SelfSubjectAccessReviews().Create(ctx,
				&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: question}}, metav1.CreateOptions{})
			if err != nil {
				return nil, err
			}
			if !answer.Status.Allowed {
				lacking = append(lacking, right)
				break
			}
		}
	}
	return lacking, nil
}

// NotInTenantRole returns those of the permissions that the component's ClusterRole for managed namespaces lacks.
// It reads the role, because there may be no managed namespace to ask about yet.
func NotInTenantRole(ctx context.Context, client kubernetes.Interface, rights []Right, c fission.Component) ([]Right, error) {
	if len(rights) == 0 {
		return nil, nil
	}
	role, err := client.RbacV1().ClusterRoles().Get(ctx, TenantRoleName(c), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return rights, nil
	case err != nil:
		return nil, err
	}
	return notCovered(rights, role.Rules), nil
}

func notCovered(rights []Right, rules []rbacv1.PolicyRule) []Right {
	var lacking []Right
	for _, right := range rights {
		if !right.CoveredBy(rules) {
			lacking = append(lacking, right)
		}
	}
	return lacking
}
