// Package tenancy closes the gaps in the dynamic tenancy of Fission 1.27. Fission's router and trigger components never
// stop serving a namespace, so a Filter between them and the API server shows them only the namespaces in the View.
// Its executor does not notice a tenant's changed Secrets, ConfigMaps and Environments, so a Refresher replaces the pods.
package tenancy

import (
	"cmp"
	"sync"

	"k8s.io/client-go/rest"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
)

type tenantSpec struct {
	Namespace string `json:"namespace"`
}

var tenants = fission.Kind[tenantSpec]{Name: "FissionTenant", Resource: fission.TenantResource}

// View says which namespaces Fission's own components may serve.
type View struct {
	mirror.Source
	namespaces *lifecycle.Namespaces
	handlers   []func(namespace string)

	mu sync.RWMutex
	// tenants holds the FissionTenants of each namespace by name, with true for the one that nswatcher keeps.
	tenants map[string]map[string]bool
}

// NewView makes a View. The caller must run it.
func NewView(config *rest.Config, namespaces *lifecycle.Namespaces) (*View, error) {
	source, err := tenants.MirrorWith(config, nil)
	if err != nil {
		return nil, err
	}
	v := &View{Source: source, namespaces: namespaces, tenants: map[string]map[string]bool{}}
	source.OnChange(v.observe)
	return v, nil
}

// OnChange adds a handler, before the View runs. It is called for each namespace for which Shows may have changed.
func (v *View) OnChange(handle func(namespace string)) {
	v.handlers = append(v.handlers, handle)
	v.namespaces.OnChange(handle)
}

func (v *View) observe(before, after *fission.Object[tenantSpec]) {
	tenant := cmp.Or(after, before)
	namespace := tenant.Spec.Namespace
	v.mu.Lock()
	if v.tenants[namespace] == nil {
		v.tenants[namespace] = map[string]bool{}
	}
	v.tenants[namespace][tenant.Name] = names.IsMarked(tenant)
	if after == nil || after.DeletionTimestamp != nil {
		delete(v.tenants[namespace], tenant.Name)
	}
	if len(v.tenants[namespace]) == 0 {
		delete(v.tenants, namespace)
	}
	v.mu.Unlock()
	for _, handle := range v.handlers {
		handle(namespace)
	}
}

// Shows is true for static namespaces, and for tenants that are neither suspended nor being offboarded. A namespace is hidden
// as soon as it loses the label, because Fission ignores a deleted trigger once its namespace is no tenant.
func (v *View) Shows(name string) bool {
	if v.namespaces.IsStatic(name) {
		return true
	}
	if v.IsSuspended(name) {
		return false
	}
	namespace, phase := v.namespaces.Get(name)
	losesOurTenant := phase.IsOffboarding() && namespace.Labels[fission.EnabledLabel] != "true"
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, isOurs := range v.tenants[name] {
		if !isOurs || !losesOurTenant {
			return true
		}
	}
	return false
}

// IsSuspended reports whether a namespace is hidden only until its suspension ends.
func (v *View) IsSuspended(name string) bool {
	_, phase := v.namespaces.Get(name)
	return phase == lifecycle.Managed && v.namespaces.Tenant(name).Suspended
}
