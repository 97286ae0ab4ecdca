package provisioner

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
	// Home is Fission's own namespace.
	Home Scope = "home"
	// Tenant is each managed namespace, through a RoleBinding that the provisioner makes.
	Tenant Scope = "tenant"
)

// Scopes lists them all.
var Scopes = []Scope{Cluster, Home, Tenant}

// Where describes the scope for use in a sentence.
func (s Scope) Where() string {
	switch s {
	case Cluster:
		return "cluster-wide"
	case Home:
		return "in Fission's namespace"
	default:
		return "in managed namespaces"
	}
}

// Grant is one rule of the contract.
type Grant struct {
	Scope Scope
	// Verbs and Resources are separated by spaces. A resource is written as for kubectl auth can-i,
	// such as deployments.apps/scale. All resources of one Grant must be in the same API group.
	Verbs, Resources string
	// Names, if set, limits the grant to objects with these names.
	Names []string
	// Only, if set, is the only serving mode that needs the grant.
	Only fission.Serving
	// Reason says what the grant is for, and Symptom what a user sees without it.
	Reason, Symptom string
}

// Rights splits the grant into one Right for each verb and resource.
func (g Grant) Rights() []Right {
	var permissions []Right
	for _, resource := range strings.Fields(g.Resources) {
		for _, verb := range strings.Fields(g.Verbs) {
			permissions = append(permissions, Right{Scope: g.Scope, Verb: verb, Resource: resource, Names: g.Names, Symptom: g.Symptom})
		}
	}
	return permissions
}

// Rule converts the grant to an RBAC rule.
func (g Grant) Rule() rbacv1.PolicyRule {
	rule := rbacv1.PolicyRule{Verbs: strings.Fields(g.Verbs), ResourceNames: g.Names}
	for _, spelled := range strings.Fields(g.Resources) {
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

// Grants lists everything that one ServiceAccount is granted. No two grants overlap.
type Grants []Grant

// In keeps the grants of one scope.
func (grants Grants) In(scope Scope) Grants {
	return slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool { return g.Scope != scope })
}

// For keeps the grants that a serving mode needs.
func (grants Grants) For(serving fission.Serving) Grants {
	return slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool { return g.Only != "" && g.Only != serving })
}

// Rules converts the grants to RBAC rules.
func (grants Grants) Rules() []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	for _, g := range grants {
		rules = append(rules, g.Rule())
	}
	return rules
}

// Rights splits the grants into single permissions.
func (grants Grants) Rights() []Right {
	var permissions []Right
	for _, g := range grants {
		permissions = append(permissions, g.Rights()...)
	}
	return permissions
}

// Right is a single permission: one verb on one resource.
type Right struct {
	Scope          Scope
	Verb, Resource string
	Names          []string
	Symptom        string
}

// Action returns the verb and the resource, for use in a sentence.
func (r Right) Action() string {
	if len(r.Names) == 0 {
		return r.Verb + " " + r.Resource
	}
	return fmt.Sprintf("%s %s (%s)", r.Verb, r.Resource, strings.Join(r.Names, ", "))
}

// Rule returns an RBAC rule that grants only this permission.
func (r Right) Rule() rbacv1.PolicyRule {
	return Grant{Verbs: r.Verb, Resources: r.Resource, Names: r.Names}.Rule()
}

// CoveredBy reports whether the rules grant the permission.
func (r Right) CoveredBy(rules []rbacv1.PolicyRule) bool {
	covered, _ := validation.Covers(rules, []rbacv1.PolicyRule{r.Rule()})
	return covered
}

// Questions returns the attributes of the access reviews that must all pass for the permission to apply in a namespace.
func (r Right) Questions(namespace string) []*authorizationv1.ResourceAttributes {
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
