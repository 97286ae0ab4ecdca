package contract

import (
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"nswatcher/internal/fission"
)

// Scope says where a permission applies.
type Scope string

// The scopes.
const (
	// Cluster is every namespace.
	Cluster Scope = "cluster"
	// FissionNamespace is Fission's own namespace.
	FissionNamespace Scope = "home"
	// Tenant is each managed namespace, through a RoleBinding that the provisioner makes.
	Tenant Scope = "tenant"
)

// Scopes lists them all.
var Scopes = []Scope{Cluster, FissionNamespace, Tenant}

// Where describes the scope for use in a sentence.
func (s Scope) Where() string {
	switch s {
	case Cluster:
		return "cluster-wide"
	case FissionNamespace:
		return "in Fission's namespace"
	default:
		return "in managed namespaces"
	}
}

// Rule is one row of the contract.
type Rule struct {
	Scope Scope
	// Verbs and Resources are separated by spaces. A resource is written as for kubectl auth can-i,
	// such as deployments.apps/scale. All resources of one Rule must be in the same API group.
	Verbs, Resources string
	// Names, if set, limits the rule to objects with these names.
	Names []string
	// Only, if set, is the only serving mode that needs the rule.
	Only fission.Serving
	// Reason says what the rule is for, and Symptom what a user sees without it.
	Reason, Symptom string
}

// Permissions splits the rule into one Permission for each verb and resource.
func (r Rule) Permissions() []Permission {
	var permissions []Permission
	for _, resource := range strings.Fields(r.Resources) {
		for _, verb := range strings.Fields(r.Verbs) {
			permissions = append(permissions, Permission{Scope: r.Scope, Verb: verb, Resource: resource, Names: r.Names, Symptom: r.Symptom})
		}
	}
	return permissions
}

// PolicyRule converts the rule to an RBAC rule.
func (r Rule) PolicyRule() rbacv1.PolicyRule {
	rule := rbacv1.PolicyRule{Verbs: strings.Fields(r.Verbs), ResourceNames: r.Names}
	for _, spelled := range strings.Fields(r.Resources) {
		group, resource, subresource := splitResource(spelled)
		if subresource != "" {
			resource += "/" + subresource
		}
		rule.APIGroups, rule.Resources = []string{group}, append(rule.Resources, resource)
	}
	return rule
}

func splitResource(spelled string) (group, resource, subresource string) {
	spelled, subresource, _ = strings.Cut(spelled, "/")
	resource, group, _ = strings.Cut(spelled, ".")
	return group, resource, subresource
}

// Rules lists everything that one ServiceAccount is granted. No two rules overlap.
type Rules []Rule

// In keeps the rules of one scope.
func (rules Rules) In(scope Scope) Rules {
	return slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return r.Scope != scope })
}

// For keeps the rules that a serving mode needs.
func (rules Rules) For(serving fission.Serving) Rules {
	return slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return r.Only != "" && r.Only != serving })
}

// PolicyRules converts the rules for a Role or a ClusterRole.
func (rules Rules) PolicyRules() []rbacv1.PolicyRule {
	var converted []rbacv1.PolicyRule
	for _, r := range rules {
		converted = append(converted, r.PolicyRule())
	}
	return converted
}

// Permissions splits the rules into single permissions.
func (rules Rules) Permissions() []Permission {
	var permissions []Permission
	for _, r := range rules {
		permissions = append(permissions, r.Permissions()...)
	}
	return permissions
}

// Permission is a single permission: one verb on one resource.
type Permission struct {
	Scope          Scope
	Verb, Resource string
	Names          []string
	Symptom        string
}

// Action returns the verb and the resource, for use in a sentence.
func (r Permission) Action() string {
	if len(r.Names) == 0 {
		return r.Verb + " " + r.Resource
	}
	return fmt.Sprintf("%s %s (%s)", r.Verb, r.Resource, strings.Join(r.Names, ", "))
}

// PolicyRule returns an RBAC rule that grants only this permission.
func (r Permission) PolicyRule() rbacv1.PolicyRule {
	return Rule{Verbs: r.Verb, Resources: r.Resource, Names: r.Names}.PolicyRule()
}

// CoveredBy reports whether the rules grant the permission.
func (r Permission) CoveredBy(rules []rbacv1.PolicyRule) bool {
	covered, _ := validation.Covers(rules, []rbacv1.PolicyRule{r.PolicyRule()})
	return covered
}

// Questions returns the attributes of the access reviews that must all pass for the permission to apply in a namespace.
func (r Permission) Questions(namespace string) []*authorizationv1.ResourceAttributes {
	group, resource, subresource := splitResource(r.Resource)
	objects := r.Names
	if len(objects) == 0 {
		objects = []string{""}
	}
	questions := make([]*authorizationv1.ResourceAttributes, len(objects))
	for i, name := range objects {
		questions[i] = &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: r.Verb, Group: group, Resource: resource, Subresource: subresource, Name: name,
		}
	}
	return questions
}

// Account is a ServiceAccount.
type Account struct{ Namespace, Name string }

func (a Account) String() string { return a.Namespace + "/" + a.Name }

// Subject returns the ServiceAccount as the subject of a binding.
func (a Account) Subject() rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: a.Namespace, Name: a.Name}
}

// Review builds an access review that asks whether the ServiceAccount may do something.
func (a Account) Review(question *authorizationv1.ResourceAttributes) authorizationv1.SubjectAccessReviewSpec {
	return authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: question,
		User:               "system:serviceaccount:" + a.Namespace + ":" + a.Name,
		Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + a.Namespace},
	}
}
