package fission

import "nswatcher/internal/api/names"

// TenantBinding is one of the RoleBindings that Fission 1.27 creates in the namespace of a FissionTenant.
type TenantBinding struct {
	Name, ClusterRole, ServiceAccount string
	// IsComponent says that the ServiceAccount is in Fission's namespace, and not in the tenant's.
	IsComponent bool
}

// TenantBindings lists the RoleBindings that nswatcher repairs. It ignores any that a later version of Fission adds.
var TenantBindings = []TenantBinding{
	{"fission-fetcher", "fission-fetcher-tenant-workload", names.FetcherAccount, false},
	{"fission-builder", "fission-builder-tenant-workload", names.BuilderAccount, false},
	{"fission-fetcher-websocket", "fission-fetcher-websocket-tenant-workload", names.FetcherAccount, false},
	{"fission-executor-workload", "fission-executor-tenant-workload", Executor.Account(), true},
	{"fission-buildermgr-workload", "fission-buildermgr-tenant-workload", BuilderMgr.Account(), true},
}

func (b TenantBinding) String() string { return "RoleBinding/" + b.Name }

// EnabledLabel on a Namespace is Fission's own way to ask for a FissionTenant.
const EnabledLabel = "fission.io/enabled"
