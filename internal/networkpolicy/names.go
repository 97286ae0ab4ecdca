// Package networkpolicy says which NetworkPolicies are nswatcher's, and finds the policies of other APIs that they
// would override. The injector writes the policies, and the check command inspects them.
package networkpolicy

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// AdditiveLabel with the value "true" marks a policy that only adds to ours, such as one that lets Prometheus in.
const AdditiveLabel = names.AnnotationPrefix + "additive"

// The names of our policies, apart from those of NameOf. The chart's network.yaml lists all names.
const (
	// Functions and Builders are in a tenant's namespace.
	Functions = names.Product + "-functions"
	Builders  = names.Product + "-builders"
	// Standbys has the name under which earlier releases stored it.
	Standbys = names.Product + "-ingress-shards"
	// Injector lets the API server reach the webhook when another policy isolates its pods.
	Injector = names.Product + "-ingress-injector"
)

// Guarded are the components that may get a policy.
var Guarded = []fission.Component{fission.Executor, fission.Router, fission.Storage}

// NameOf names a component's policy.
func NameOf(c fission.Component) string { return names.Product + "-ingress-" + c.Svc }

// IsOurs reports whether a policy has one of the names that the injector writes.
func IsOurs(policy *networkingv1.NetworkPolicy) bool {
	return policy.Name == Functions || policy.Name == Builders || policy.Name == Standbys || policy.Name == Injector ||
		slices.ContainsFunc(Guarded, func(c fission.Component) bool { return policy.Name == NameOf(c) })
}
