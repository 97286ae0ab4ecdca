// Package fissiontenant serves namespaces on Fission 1.27 by keeping a FissionTenant for each, instead of shards. Package agent
// picks it for the executor's pod, where it wraps the role of package executor and adds to the provisioner. The
// provisioner's RoleBindings give kubewatcher and KEDA the permissions that Fission's tenant controller does not. They
// also let the executor's sidecar delete workloads after the FissionTenant's RoleBindings are gone.
package fissiontenant

import (
	"context"
	"errors"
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

	"nswatcher/agent/executor"
	"nswatcher/agent/sidecar"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
)

// The reasons of this package's Events and conditions.
const (
	ReasonTenantCreated     = "TenantCreated"
	ReasonTenantNotReady    = "TenantNotReady"
	ReasonTenantConflict    = "TenantConflict"
	ReasonTenantRemoved     = "TenantRemoved"
	ReasonTenantHandedOver  = "TenantHandedOver"
	ReasonFunctionsReleased = "FunctionsReleased"
)

// New returns the executor's role, with FissionTenants instead of shards.
func New(s *sidecar.Sidecar) (sidecar.Role, error) {
	r := &role{sidecar: s}
	var err error
	r.Role, err = executor.New(s, func(inner executor.Backend, changed func(string)) (executor.Backend, error) {
		var err error
		r.backend, err = newBackend(inner, options{
			config: s.Config, client: s.Client, reporter: s.Reporter, changed: changed,
			fissionNamespace: s.Pod.Namespace, fetcherImage: s.Host.Getenv("FETCHER_IMAGE"), isStatic: s.Namespaces.IsHosts,
		})
		return r.backend, err
	})
	if err != nil {
		return nil, err
	}
	r.backend.functions.OnChange(func(_, after *function) {
		if after != nil && after.DeletionTimestamp != nil {
			s.Queue.Add(after.Namespace)
		}
	})
	s.Go(r.monitor)
	return r, nil
}

type role struct {
	sidecar.Role
	sidecar *sidecar.Sidecar
	backend *backend
}

// Reconcile also handles a terminating namespace, which the executor's role ignores.
func (r *role) Reconcile(ctx context.Context, name string) error {
	err := r.Role.Reconcile(ctx, name)
	if namespace, _ := r.sidecar.Namespaces.Get(name); namespace != nil {
		return err
	}
	if len(r.backend.functions.In(name)) == 0 {
		r.backend.forget(name)
	}
	if !r.sidecar.Lease.Held() {
		return err
	}
	return errors.Join(err, r.backend.unblockDeletion(ctx, name))
}

type options struct {
	config           *rest.Config
	client           kubernetes.Interface
	reporter         report.Reporter
	fissionNamespace string
	fetcherImage     string
	isStatic         func(namespace string) bool
	changed          func(namespace string)
}

// backend manages a FissionTenant in addition to the inner Backend's objects.
type backend struct {
	executor.Backend
	options

	tenantAPI   tenantClient
	functionAPI rest.Interface
	tenants     *mirror.Mirror[*fissionTenant]
	bindings    *mirror.Mirror[*rbacv1.RoleBinding]
	functions   *mirror.Mirror[*function]

	progress atomic.Pointer[progress]

	mu     sync.Mutex
	states map[string]namespaceState
}

func newBackend(inner executor.Backend, o options) (*backend, error) {
	b := &backend{Backend: inner, options: o, states: map[string]namespaceState{}}
	var err error
	if b.tenantAPI, err = newTenantClient(o.config); err != nil {
		return nil, err
	}
	if b.functionAPI, err = functions.Client(o.config); err != nil {
		return nil, err
	}
	if b.functions, err = functions.Mirror(o.config); err != nil {
		return nil, fmt.Errorf("watching Functions' finalizers: %w", err)
	}
	b.tenants = mirror.New(mirror.Select(b.tenantAPI, fission.TenantResource, "", "", ""), &fissionTenant{}, nil)
	b.tenants.OnChange(func(before, after *fissionTenant) {
		if after == nil {
			after = before
		} else if after.isReady() && (before == nil || !before.isReady()) {
			b.progress.Store(&progress{at: time.Now(), created: after.CreationTimestamp.Time})
		}
		o.changed(after.Spec.Namespace)
	})
	b.bindings = mirror.New(mirror.Select(o.client.RbacV1().RESTClient(), "rolebindings", "", controllerSelector, ""), &rbacv1.RoleBinding{}, nil)
	b.bindings.OnNamespaceChange(o.changed)
	return b, nil
}

func (b *backend) Mirrors() []mirror.Source {
	return append(b.Backend.Mirrors(), b.tenants, b.bindings, b.functions)
}

func (b *backend) InPlace(namespace *corev1.Namespace, components []fission.Component) bool {
	served := b.serves(b.tenantOf(namespace), namespace)
	if served {
		b.updateState(namespace.Name, func(n *namespaceState) { n.served = namespace.UID })
	}
	return served && b.Backend.InPlace(namespace, components)
}

func (b *backend) Holds(namespace string) bool {
	return b.Backend.Holds(namespace) || b.ourTenant(namespace) != nil
}

// HoldsOwn reports whether our FissionTenant was created for this namespace, as opposed to restored into it.
func (b *backend) HoldsOwn(namespace *corev1.Namespace) bool {
	t := b.ourTenant(namespace.Name)
	return t != nil && t.isMadeFor(namespace)
}

// serves reports whether the FissionTenant works. One that someone else created only has to be ready.
func (b *backend) serves(t *fissionTenant, namespace *corev1.Namespace) bool {
	return t != nil && !t.isBeingDeleted(namespace) && t.isReady() && (!t.isOurs() || t.isMarked() && b.isIntact(namespace.Name))
}

// tenantOf prefers our own FissionTenant to someone else's, and returns nil if the namespace has neither.
func (b *backend) tenantOf(namespace *corev1.Namespace) *fissionTenant {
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

func (b *backend) ourTenant(namespace string) *fissionTenant {
	if t, found := b.tenants.Get("", namespace); found && t.isOurs() && t.Spec.Namespace == namespace {
		return t
	}
	return nil
}

// foreignTenant finds someone else's FissionTenant for the namespace, under any name. It skips any being deleted.
func (b *backend) foreignTenant(namespace *corev1.Namespace) *fissionTenant {
	others := slices.DeleteFunc(b.tenants.All(), func(t *fissionTenant) bool {
		return t.Spec.Namespace != namespace.Name || t.isOurs() && t.Name == namespace.Name || t.isBeingDeleted(namespace)
	})
	if len(others) == 0 {
		return nil
	}
	return slices.MinFunc(others, func(a, b *fissionTenant) int { return strings.Compare(a.Name, b.Name) })
}
