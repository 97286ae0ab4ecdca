// Package fissiontenant serves namespaces on Fission 1.27 by keeping a FissionTenant for each, in addition to what package
// provisioner creates. The provisioner's RoleBindings give kubewatcher and KEDA the permissions that Fission's tenant
// controller does not. They also let the executor's sidecar delete workloads after the FissionTenant's RoleBindings are gone.
package fissiontenant

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/notify"
	"nswatcher/internal/report"
	"nswatcher/provisioner"
)

// Options configures a Backend.
type Options struct {
	Config           *rest.Config
	Client           kubernetes.Interface
	Reporter         report.Reporter
	FissionNamespace string
	FetcherImage     string
	IsStatic         func(namespace string) bool
	IsLeader         func() bool
	// Changed is called when a namespace needs another reconcile.
	Changed func(namespace string)
}

// Backend is a Provisioner that also manages a FissionTenant.
type Backend struct {
	*provisioner.Provisioner
	Options

	tenantAPI   tenantClient
	functionAPI rest.Interface
	tenants     *mirror.Mirror[*fissionTenant]
	bindings    *mirror.Mirror[*rbacv1.RoleBinding]
	functions   *mirror.Mirror[*function]

	// cacheChanged follows the tenants and the bindings.
	cacheChanged notify.Signal
	progress     atomic.Pointer[progress]

	mu     sync.Mutex
	states map[string]namespaceState
}

// New makes a Backend. Its methods need the Mirrors to be running and synced.
func New(inner *provisioner.Provisioner, o Options) (*Backend, error) {
	b := &Backend{Provisioner: inner, Options: o, states: map[string]namespaceState{}}
	var err error
	if b.tenantAPI, err = newTenantClient(o.Config); err != nil {
		return nil, err
	}
	if b.functionAPI, err = functions.Client(o.Config); err != nil {
		return nil, err
	}
	if b.functions, err = functions.Mirror(o.Config); err != nil {
		return nil, fmt.Errorf("watching Functions' finalizers: %w", err)
	}
	b.tenants = mirror.New(mirror.Select(b.tenantAPI, fission.TenantResource, "", "", ""), &fissionTenant{}, nil)
	b.tenants.OnChange(func(before, after *fissionTenant) {
		if after == nil {
			after = before
		} else if after.isReady() && (before == nil || !before.isReady()) {
			b.progress.Store(&progress{at: time.Now(), created: after.CreationTimestamp.Time})
		}
		b.cacheChanged.Broadcast()
		o.Changed(after.Spec.Namespace)
	})
	b.bindings = mirror.New(mirror.Select(o.Client.RbacV1().RESTClient(), "rolebindings", "", controllerSelector, ""), &rbacv1.RoleBinding{}, nil)
	b.bindings.OnNamespaceChange(func(namespace string) {
		b.cacheChanged.Broadcast()
		o.Changed(namespace)
	})
	b.functions.OnChange(func(_, after *function) {
		if after != nil && after.DeletionTimestamp != nil {
			o.Changed(after.Namespace)
		}
	})
	return b, nil
}

// Mirrors adds the watches of FissionTenants, their RoleBindings and Functions.
func (b *Backend) Mirrors() []mirror.Source {
	return append(b.Provisioner.Mirrors(), b.tenants, b.bindings, b.functions)
}

// InPlace also requires a FissionTenant that works.
func (b *Backend) InPlace(namespace *corev1.Namespace, components []fission.Component) bool {
	served := b.serves(b.tenantOf(namespace), namespace)
	if served {
		b.updateState(namespace.Name, func(n *namespaceState) { n.served = namespace.UID })
	}
	return served && b.Provisioner.InPlace(namespace, components)
}

// HasOurObjects also counts our FissionTenant.
func (b *Backend) HasOurObjects(namespace string) bool {
	return b.Provisioner.HasOurObjects(namespace) || b.ourTenant(namespace) != nil
}

// HasOwnObjects also counts our FissionTenant, if it was created for this namespace and not restored into it.
func (b *Backend) HasOwnObjects(namespace *corev1.Namespace) bool {
	t := b.ourTenant(namespace.Name)
	return b.Provisioner.HasOwnObjects(namespace) || (t != nil && t.isMadeFor(namespace))
}

// serves reports whether the FissionTenant works. One that someone else created only has to be ready.
func (b *Backend) serves(t *fissionTenant, namespace *corev1.Namespace) bool {
	return t != nil && !t.isBeingDeleted(namespace) && t.isReady() && (!t.isOurs() || t.isMarked() && b.isIntact(namespace.Name))
}

// tenantOf prefers our own FissionTenant to someone else's, and returns nil if the namespace has neither.
func (b *Backend) tenantOf(namespace *corev1.Namespace) *fissionTenant {
	if t := b.ourTenant(namespace.Name); t != nil {
		return t
	}
	if t := b.foreignTenant(namespace); t != nil {
		return t
	}
	if t, found := b.tenants.Get("", namespace.Name); found && t.Spec.Namespace == namespace.Name {
		return t
	}
	return nil
}

func (b *Backend) ourTenant(namespace string) *fissionTenant {
	if t, found := b.tenants.Get("", namespace); found && t.isOurs() && t.Spec.Namespace == namespace {
		return t
	}
	return nil
}

// foreignTenant finds someone else's FissionTenant for the namespace, under any name. It skips any being deleted.
func (b *Backend) foreignTenant(namespace *corev1.Namespace) *fissionTenant {
	others := slices.DeleteFunc(b.tenants.All(), func(t *fissionTenant) bool {
		return t.Spec.Namespace != namespace.Name || t.isOurs() && t.Name == namespace.Name || t.isBeingDeleted(namespace)
	})
	if len(others) == 0 {
		return nil
	}
	return slices.MinFunc(others, func(a, b *fissionTenant) int { return strings.Compare(a.Name, b.Name) })
}
