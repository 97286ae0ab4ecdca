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

// Scope is where a right holds.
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

// Where words the scope for a sentence.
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
	// Verbs and Resources are separated by spaces. A resource is spelled as for
	// kubectl auth can-i, such as deployments.apps/scale; those of one Grant share their group.
	Verbs, Resources string
	// Names, if there are any, are the only objects that the grant reaches.
	Names []string
	// Only, if set, is the one way of serving that uses the grant.
	Only fission.Serving
	// Reason says what the grant is for, and Symptom what a user sees without it.
	Reason, Symptom string
}

// Rights splits the grant into one Right for each verb and resource.
func (g Grant) Rights() []Right {
	var rights []Right
	for _, resource := range strings.Fields(g.Resources) {
		for _, verb := range strings.Fields(g.Verbs) {
			rights = append(rights, Right{Scope: g.Scope, Verb: verb, Resource: resource, Names: g.Names, Symptom: g.Symptom})
		}
	}
	return rights
}

// Rule is the grant as a role states it.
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

// Grants is all that one account is given. No two of them overlap.
type Grants []Grant

// In keeps the grants of one scope.
func (grants Grants) In(scope Scope) Grants {
	return slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool { return g.Scope != scope })
}

// For keeps the grants that a way of serving uses.
func (grants Grants) For(serving fission.Serving) Grants {
	return slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool { return g.Only != "" && g.Only != serving })
}

// Rules states the grants for a role.
func (grants Grants) Rules() []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	for _, g := range grants {
		rules = append(rules, g.Rule())
	}
	return rules
}

// Rights splits every grant.
func (grants Grants) Rights() []Right {
	var rights []Right
	for _, g := range grants {
		rights = append(rights, g.Rights()...)
	}
	return rights
}

// Right is one verb on one resource.
type Right struct {
	Scope          Scope
	Verb, Resource string
	Names          []string
	Symptom        string
}

// Action is the verb and the resource, for a sentence.
func (r Right) Action() string {
	if len(r.Names) == 0 {
		return r.Verb + " " + r.Resource
	}
	return fmt.Sprintf("%s %s (%s)", r.Verb, r.Resource, strings.Join(r.Names, ", "))
}

// Rule grants this right alone.
func (r Right) Rule() rbacv1.PolicyRule {
	return Grant{Verbs: r.Verb, Resources: r.Resource, Names: r.Names}.Rule()
}

// CoveredBy reports whether the rules grant the right.
func (r Right) CoveredBy(rules []rbacv1.PolicyRule) bool {
	covered, _ := validation.Covers(rules, []rbacv1.PolicyRule{r.Rule()})
	return covered
}

// Questions are what an authorizer must allow, all of them, for the right to hold in a namespace.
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

// Subject names the account in a binding.
func (a Account) Subject() rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: a.Namespace, Name: a.Name}
}

// Review asks whether the account may do something.
func (a Account) Review(question *authorizationv1.ResourceAttributes) authorizationv1.SubjectAccessReviewSpec {
	return authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: question,
		User:               "system:serviceaccount:" + a.Namespace + ":" + a.Name,
		Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + a.Namespace},
	}
}
