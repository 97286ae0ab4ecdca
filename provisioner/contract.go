package provisioner

import (
	"slices"

	"nswatcher/internal/fission"
	"nswatcher/internal/heartbeat"
	"nswatcher/internal/names"
)

// This file is the RBAC contract. After a change, `go test ./provisioner -update`
// rewrites the chart's files/contract.yaml and the tables of docs/security.md.

// RoleName names the component's ClusterRole for Cluster, its Role for Home, and each of its bindings.
func RoleName(c fission.Component) string { return names.Product + "-" + c.Name }

// TenantRoleName names the ClusterRole that is bound inside each managed namespace.
func TenantRoleName(c fission.Component) string { return RoleName(c) + "-tenant" }

// IsBound reports whether the component needs a RoleBinding to work in a managed namespace.
// The shards of some need no more than their sidecar already watches.
func IsBound(c fission.Component) bool { return len(componentGrants[c].In(Tenant)) > 0 }

// Contract is all that nswatcher gives to a component's account, for its sidecar and its shards.
func Contract(c fission.Component) Grants {
	grants := slices.Concat(sidecarGrants(c), componentGrants[c])
	if c == fission.Executor {
		grants = append(grants, provisioningGrants()...)
	}
	return grants
}

// Delegate is an account that the provisioner makes in each managed namespace.
type Delegate struct {
	Account string
	// Role names both the Role and its RoleBinding.
	Role   string
	Grants Grants
}

// Delegates are the accounts of function pods and of builder pods.
var Delegates = []Delegate{
	{Account: names.FetcherAccount, Role: names.Product + "-fetcher", Grants: Grants{
		{Scope: Tenant, Verbs: "get", Resources: "packages.fission.io",
			Reason: "fetch a function's code", Symptom: "every cold start fails with HTTP 500"},
		{Scope: Tenant, Verbs: "get", Resources: "configmaps secrets",
			Reason: "hand a function the ConfigMaps and Secrets that it names", Symptom: "functions that name one fail with HTTP 500"},
		{Scope: Tenant, Verbs: "get", Resources: "pods",
			Reason: "find its own pod, to report WebSocket activity", Symptom: "pods with open WebSockets are reaped as idle"},
		{Scope: Tenant, Verbs: "create patch", Resources: "events",
			Reason: "report WebSocket activity", Symptom: "pods with open WebSockets are reaped as idle"},
	}},
	{Account: names.BuilderAccount, Role: names.Product + "-builder", Grants: Grants{
		{Scope: Tenant, Verbs: "get", Resources: "packages.fission.io",
			Reason: "fetch a package's source", Symptom: "every build fails"},
		{Scope: Tenant, Verbs: "get", Resources: "configmaps secrets",
			Reason: "the fetcher in a builder pod, as in Fission's own chart", Symptom: "builds that name one fail"},
	}},
}

// TenantControllerBindings are the RoleBindings that Fission 1.27 makes in a tenant.
var TenantControllerBindings = func() (bindings []string) {
	for _, binding := range fission.TenantBindings {
		bindings = append(bindings, binding.Name)
	}
	return bindings
}()

const (
	notDelegable = `onboarding stops at "attempting to grant RBAC permissions not currently held"`
	noAccounts   = `function pods are not created (FailedCreate, serviceaccount "fission-fetcher" not found) and calls get HTTP 500`
)

func sidecarGrants(c fission.Component) Grants {
	unseen, unreported := "its sidecar never sees a labelled namespace", "its Events are lost"
	if c == fission.Executor {
		unseen = "nothing happens when a namespace is labelled"
		unreported += ", and the fetcher's Role cannot be made: " + notDelegable
	}
	if c == fission.Router {
		unseen = "triggers in labelled namespaces answer HTTP 404 for ever"
	}
	const noLeader = "no replica leads, so the sidecar changes and reports nothing"
	holding := Grant{Scope: Home, Verbs: "get update", Resources: "leases.coordination.k8s.io", Names: []string{heartbeat.LeaseName(c)},
		Reason: "hold its Lease", Symptom: noLeader}
	if c == fission.Executor {
		holding.Names, holding.Reason = nil, "hold its Lease or a shard pod's, and revoke that of a shard pod which is lost"
	}
	grants := Grants{
		{Scope: Cluster, Verbs: "list watch", Resources: "namespaces", Reason: "see the label", Symptom: unseen},
		{Scope: Cluster, Verbs: "patch", Resources: "namespaces/status",
			Reason: "write its conditions", Symptom: "its conditions are missing or stale, so FissionReady is too"},
		{Scope: Cluster, Verbs: "create patch", Resources: "events", Reason: "record Events in the tenant's namespace", Symptom: unreported},
		{Scope: Home, Verbs: "list watch", Resources: "configmaps", Names: []string{names.Product},
			Reason: "follow nswatcher's settings", Symptom: "its sidecar never starts work on managed namespaces"},
		{Scope: Home, Verbs: "create", Resources: "leases.coordination.k8s.io", Reason: "make its Lease", Symptom: noLeader},
		holding,
		{Scope: Home, Verbs: "get", Resources: "pods",
			Reason: "see that the Lease's last holder is gone", Symptom: "a new pod never takes over from one that crashed"},
	}
	if c != fission.Executor { // It watches them everywhere.
		grants = append(grants, Grant{Scope: Home, Verbs: "list watch", Resources: "deployments.apps",
			Reason: "learn which of Fission's components are installed", Symptom: "its sidecar never starts work on managed namespaces"})
	}
	if IsBound(c) {
		grants = append(grants, Grant{Scope: Cluster, Verbs: "get", Resources: "clusterroles.rbac.authorization.k8s.io", Names: []string{TenantRoleName(c)},
			Reason: "audit what it is given in managed namespaces", Symptom: "a right missing from that role goes unreported"})
	}
	return grants
}

func provisioningGrants() Grants {
	var accounts, roles, bindings, tenantRoles []string
	for _, c := range fission.Components {
		if IsBound(c) {
			bindings, tenantRoles = append(bindings, RoleName(c)), append(tenantRoles, TenantRoleName(c))
		}
	}
	for _, d := range Delegates {
		accounts, roles, bindings = append(accounts, d.Account), append(roles, d.Role), append(bindings, d.Role)
	}
	const (
		roleResource    = "roles.rbac.authorization.k8s.io"
		bindingResource = "rolebindings.rbac.authorization.k8s.io"
		watchReason     = "notice drift"
		blind           = "the sidecar never starts to provision"
		keepReason      = "repair drift, and remove what it made even if its own binding is gone"
		unkept          = "drift is not repaired, or offboarding never ends"
	)
	return Grants{
		{Scope: Cluster, Verbs: "create", Resources: bindingResource, Reason: "bind the components and the two accounts", Symptom: noAccounts},
		{Scope: Cluster, Verbs: "bind", Resources: "clusterroles.rbac.authorization.k8s.io", Names: tenantRoles,
			Reason: "bind these roles without holding their rights everywhere", Symptom: notDelegable},
		{Scope: Cluster, Verbs: "list watch", Resources: "serviceaccounts", Names: accounts, Reason: watchReason, Symptom: blind},
		{Scope: Cluster, Verbs: "list watch", Resources: roleResource, Names: roles, Reason: watchReason, Symptom: blind},
		{Scope: Cluster, Verbs: "list watch", Resources: bindingResource, Reason: watchReason, Symptom: blind},
		{Scope: Cluster, Verbs: "get update delete", Resources: "serviceaccounts", Names: accounts, Reason: keepReason, Symptom: unkept},
		{Scope: Cluster, Verbs: "get update delete", Resources: roleResource, Names: roles, Reason: keepReason, Symptom: unkept},
		{Scope: Cluster, Verbs: "get update delete", Resources: bindingResource, Names: bindings, Reason: keepReason, Symptom: unkept},
		{Scope: Tenant, Verbs: "create", Resources: "serviceaccounts", Reason: "make the fetcher's and the builder's account", Symptom: noAccounts},
		{Scope: Tenant, Verbs: "create", Resources: roleResource,
			Reason: "make their Roles", Symptom: "the fetcher may read no package, so onboarding stops and calls fail"},
		{Scope: Tenant, Verbs: "bind", Resources: roleResource, Names: roles,
			Reason: "bind each Role while it is being made", Symptom: "onboarding fails or is retried while the Roles appear"},
		{Scope: Tenant, Verbs: "create", Resources: "localsubjectaccessreviews.authorization.k8s.io",
			Reason: "verify that each binding is in force", Symptom: `onboarding stops at "forbidden", with its RBAC made but not verified`},
		{Scope: Cluster, Verbs: "create patch delete", Resources: "fissiontenants.fission.io", Only: fission.ByTenants,
			Reason: "keep a FissionTenant for each managed namespace", Symptom: "Fission never learns of the namespace, or never lets it go"},
		{Scope: Cluster, Verbs: "get delete", Resources: bindingResource, Names: TenantControllerBindings, Only: fission.ByTenants,
			Reason: "have Fission make an edited binding anew", Symptom: "drift in Fission's own bindings is not repaired"},
	}
}
