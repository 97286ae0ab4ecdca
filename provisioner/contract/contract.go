// Package contract lists every permission that nswatcher grants, with its reason, and audits a cluster against that list.
// After a change, `go test ./provisioner/contract -update` rewrites the chart's files/contract.yaml
// and the lists of docs/reference/permissions.md.
package contract

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// RoleName is the name of the component's ClusterRole (scope Cluster), its Role (scope FissionNamespace) and each of its bindings.
func RoleName(c fission.Component) string { return names.Product + "-" + c.Name }

// TenantRoleName names the ClusterRole that is bound inside each managed namespace.
func TenantRoleName(c fission.Component) string { return RoleName(c) + "-tenant" }

// IsBound reports whether the component needs a RoleBinding to work in a managed namespace.
// Some components do not, because their sidecar's cluster-wide permissions are enough for their shards.
func IsBound(c fission.Component) bool { return len(componentRules[c].In(Tenant)) > 0 }

// RetiredBinding is the RoleBinding that earlier releases made for the timer. The provisioner only removes it.
var RetiredBinding = RoleName(fission.Timer)

// Of lists everything that nswatcher grants to a component's ServiceAccount, for its sidecar and its shards.
func Of(c fission.Component) Rules {
	rules := slices.Concat(sidecarRules(c), componentRules[c])
	if c == fission.Executor {
		rules = append(rules, provisioningRules()...)
	}
	return rules
}

// Digest changes whenever a component's permissions do.
var Digest = sync.OnceValue(func() string {
	digest := sha256.New()
	for _, c := range fission.Components {
		for _, permission := range Of(c).Permissions() {
			digest.Write(fmt.Appendln(nil, c.Name, permission.Scope, permission.Action()))
		}
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
})

// Delegate is a ServiceAccount that the provisioner creates in each managed namespace, with a Role and a RoleBinding.
type Delegate struct {
	Account string
	// Role names both the Role and its RoleBinding.
	Role  string
	Rules Rules
}

// Delegates are the ServiceAccounts of function pods and of builder pods.
var Delegates = []Delegate{
	{Account: names.FetcherAccount, Role: names.Product + "-fetcher", Rules: Rules{
		{Scope: Tenant, Verbs: "get", Resources: "packages.fission.io",
			Reason: "fetch a function's code", Symptom: "every cold start fails with HTTP 500"},
		{Scope: Tenant, Verbs: "get", Resources: "configmaps secrets",
			Reason: "read the ConfigMaps and Secrets that a function references", Symptom: "functions that reference one fail with HTTP 500"},
		{Scope: Tenant, Verbs: "get", Resources: "pods",
			Reason: "find its own pod, to report WebSocket activity", Symptom: "pods with open WebSockets are reaped as idle"},
		{Scope: Tenant, Verbs: "create patch", Resources: "events",
			Reason: "report WebSocket activity", Symptom: "pods with open WebSockets are reaped as idle"},
	}},
	{Account: names.BuilderAccount, Role: names.Product + "-builder", Rules: Rules{
		{Scope: Tenant, Verbs: "get", Resources: "packages.fission.io",
			Reason: "fetch a package's source", Symptom: "every build fails"},
		{Scope: Tenant, Verbs: "get", Resources: "configmaps secrets",
			Reason: "let the fetcher in a builder pod read them, as Fission's own chart does", Symptom: "builds that reference one fail"},
	}},
}

// tenantControllerBindings names the RoleBindings that Fission 1.27 creates in the namespace of a FissionTenant.
var tenantControllerBindings = func() (bindings []string) {
	for _, binding := range fission.TenantBindings {
		bindings = append(bindings, binding.Name)
	}
	return bindings
}()

const (
	notDelegable = `onboarding stops at "attempting to grant RBAC permissions not currently held"`
	noAccounts   = `function pods are not created (FailedCreate, serviceaccount "fission-fetcher" not found) and calls get HTTP 500`
)

func sidecarRules(c fission.Component) Rules {
	noNamespaces, noEvents := "its sidecar never sees a labelled namespace", "its Events are lost"
	if c == fission.Executor {
		noNamespaces = "nothing happens when a namespace is labelled"
		noEvents += ", and the fetcher's Role cannot be created: " + notDelegable
	}
	if c == fission.Router {
		noNamespaces = "triggers in labelled namespaces answer HTTP 404 for ever"
	}
	const noLeader = "no replica becomes the leader, so the sidecar changes nothing and reports nothing"
	const neverStarts = "its sidecar never starts work on managed namespaces"
	lease := Rule{Scope: FissionNamespace, Verbs: "get create update", Resources: "leases.coordination.k8s.io", Names: []string{heartbeat.LeaseName(c)},
		Reason: "hold its Lease", Symptom: noLeader}
	rules := Rules{
		lease,
		{Scope: FissionNamespace, Verbs: "get", Resources: "pods",
			Reason: "check whether the Lease's previous holder is gone", Symptom: "a new pod never takes over from one that crashed"},
	}
	if c != fission.Router { // The router already watches all ConfigMaps there.
		rules = append(rules, Rule{Scope: FissionNamespace, Verbs: "list watch", Resources: "configmaps", Names: []string{names.Product},
			Reason: "watch nswatcher's settings", Symptom: neverStarts})
	}
	if !c.ServesNamespaces {
		return append(rules, Rule{Scope: FissionNamespace, Verbs: "create patch", Resources: "events", Reason: "record Events on its own pod", Symptom: noEvents})
	}
	rules = append(rules,
		Rule{Scope: Cluster, Verbs: "list watch", Resources: "namespaces", Reason: "see which namespaces are labelled", Symptom: noNamespaces},
		Rule{Scope: Cluster, Verbs: "patch", Resources: "namespaces/status",
			Reason: "write its conditions on the Namespace", Symptom: "its conditions are missing or stale, and so is FissionReady"},
		Rule{Scope: Cluster, Verbs: "create patch", Resources: "events", Reason: "record Events in managed namespaces", Symptom: noEvents})
	if c != fission.Executor && c != fission.Router { // The executor already watches Deployments cluster-wide.
		rules = append(rules, Rule{Scope: FissionNamespace, Verbs: "list watch", Resources: "deployments.apps",
			Reason: "learn which namespaces its next pod will serve itself", Symptom: neverStarts})
	}
	if IsBound(c) {
		rules = append(rules, Rule{Scope: Cluster, Verbs: "get", Resources: "clusterroles.rbac.authorization.k8s.io", Names: []string{TenantRoleName(c)},
			Reason: "audit its own permissions in managed namespaces", Symptom: "a permission missing from that role is not reported"})
	}
	return rules
}

func provisioningRules() Rules {
	var accounts, roles, bindings, tenantRoles []string
	for _, c := range fission.Components {
		if IsBound(c) {
			bindings, tenantRoles = append(bindings, RoleName(c)), append(tenantRoles, TenantRoleName(c))
		}
	}
	for _, d := range Delegates {
		accounts, roles, bindings = append(accounts, d.Account), append(roles, d.Role), append(bindings, d.Role)
	}
	bindings = append(bindings, RetiredBinding)
	const (
		roleResource    = "roles.rbac.authorization.k8s.io"
		bindingResource = "rolebindings.rbac.authorization.k8s.io"
		watchReason     = "detect drift"
		neverProvisions = "the sidecar never starts to provision"
		keepReason      = "repair drift, and remove what it created even if its own RoleBinding is gone"
		notRepaired     = "drift is not repaired, or offboarding never ends"
	)
	return Rules{
		{Scope: Cluster, Verbs: "create", Resources: bindingResource, Reason: "bind the components and the fetcher's and builder's ServiceAccounts", Symptom: noAccounts},
		{Scope: Cluster, Verbs: "bind", Resources: "clusterroles.rbac.authorization.k8s.io", Names: tenantRoles,
			Reason: "bind these roles without holding their permissions cluster-wide", Symptom: notDelegable},
		{Scope: Cluster, Verbs: "list watch", Resources: "serviceaccounts", Names: accounts, Reason: watchReason, Symptom: neverProvisions},
		{Scope: Cluster, Verbs: "list watch", Resources: roleResource, Names: roles, Reason: watchReason, Symptom: neverProvisions},
		{Scope: Cluster, Verbs: "list watch", Resources: bindingResource, Reason: watchReason, Symptom: neverProvisions},
		{Scope: Cluster, Verbs: "get update delete", Resources: "serviceaccounts", Names: accounts, Reason: keepReason, Symptom: notRepaired},
		{Scope: Cluster, Verbs: "get update delete", Resources: roleResource, Names: roles, Reason: keepReason, Symptom: notRepaired},
		{Scope: Cluster, Verbs: "get update delete", Resources: bindingResource, Names: bindings, Reason: keepReason, Symptom: notRepaired},
		{Scope: Tenant, Verbs: "create", Resources: "serviceaccounts", Reason: "create the fetcher's and builder's ServiceAccounts", Symptom: noAccounts},
		{Scope: Tenant, Verbs: "create", Resources: roleResource,
			Reason: "create the fetcher's and builder's Roles", Symptom: "the fetcher cannot read packages, so onboarding stops and calls fail"},
		{Scope: Tenant, Verbs: "bind", Resources: roleResource, Names: roles,
			Reason: "bind each Role while it is still being created", Symptom: "onboarding fails or is retried while the Roles appear"},
		{Scope: Tenant, Verbs: "create", Resources: "localsubjectaccessreviews.authorization.k8s.io",
			Reason: "verify that each RoleBinding is effective", Symptom: `onboarding stops at "forbidden", with its RBAC objects created but not verified`},
		{Scope: Cluster, Verbs: "create patch delete", Resources: "fissiontenants.fission.io", Only: fission.ByTenants,
			Reason: "keep a FissionTenant for each managed namespace", Symptom: "Fission never learns of the namespace, or never stops serving it"},
		{Scope: Cluster, Verbs: "get delete", Resources: bindingResource, Names: tenantControllerBindings, Only: fission.ByTenants,
			Reason: "delete an edited RoleBinding so that Fission recreates it", Symptom: "drift in Fission's own bindings is not repaired"},
	}
}
