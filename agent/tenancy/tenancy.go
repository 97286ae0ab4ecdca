// Package tenancy serves namespaces on Fission 1.27, by keeping a FissionTenant for each.
//
// It works on top of the provisioner. Those bindings give kubewatcher and KEDA the rights that Fission's
// tenant controller does not, and let the executor clear away workloads once the tenant's are gone.
package tenancy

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

// New is the executor's role, with tenants in place of shards.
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
	s.Go(r.patrol)
	return r, nil
}

type role struct {
	sidecar.Role
	sidecar *sidecar.Sidecar
	backend *backend
}

// Reconcile also sees to a terminating namespace, which the executor's role leaves alone.
// That needs no Lease, since two pods that release one Function do no harm.
func (r *role) Reconcile(ctx context.Context, name string) error {
	err := r.Role.Reconcile(ctx, name)
	if namespace, _ := r.sidecar.Namespaces.Get(name); namespace != nil {
		return err
	}
	if len(r.backend.functions.In(name)) == 0 {
		r.backend.forget(name)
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

// backend adds the tenant to what the inner Backend keeps.
type backend struct {
	executor.Backend
	options

	tenantAPI   tenantClient
	functionAPI rest.Interface
	tenants     *mirror.Mirror[*tenant]
	bindings    *mirror.Mirror[*rbacv1.RoleBinding]
	functions   *mirror.Mirror[*function]

	progress atomic.Pointer[progress]

	mu    sync.Mutex
	notes map[string]note
}

func newBackend(inner executor.Backend, o options) (*backend, error) {
	b := &backend{Backend: inner, options: o, notes: map[string]note{}}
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
	b.tenants = mirror.New(mirror.Select(b.tenantAPI, fission.TenantResource, "", "", ""), &tenant{}, nil)
	b.tenants.OnChange(func(before, after *tenant) {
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
		b.amend(namespace.Name, func(n *note) { n.served = namespace.UID })
	}
	return served && b.Backend.InPlace(namespace, components)
}

func (b *backend) Holds(namespace string) bool {
	return b.Backend.Holds(namespace) || b.ourTenant(namespace) != nil
}

// HoldsOwn reports whether our tenant was made for this very namespace, which a restored tenant was not.
func (b *backend) HoldsOwn(namespace *corev1.Namespace) bool {
	t := b.ourTenant(namespace.Name)
	return t != nil && t.isMadeFor(namespace)
}

// serves asks no more of another's tenant than that Fission calls it ready.
func (b *backend) serves(t *tenant, namespace *corev1.Namespace) bool {
	return t != nil && !t.isGoing(namespace) && t.isReady() && (!t.isOurs() || t.isMarked() && b.isWhole(namespace.Name))
}

// tenantOf prefers our own tenant to another's, and is nil if the namespace has neither.
func (b *backend) tenantOf(namespace *corev1.Namespace) *tenant {
	if t := b.ourTenant(namespace.Name); t != nil {
		return t
	}
	if t := b.othersTenant(namespace); t != nil {
		return t
	}
	if t, found := b.tenants.Get("", namespace.Name); found && t.Spec.Namespace == namespace.Name {
		return t
	}
	return nil
}

func (b *backend) ourTenant(namespace string) *tenant {
	if t, found := b.tenants.Get("", namespace); found && t.isOurs() && t.Spec.Namespace == namespace {
		return t
	}
	return nil
}

// othersTenant may have any name. It leaves out one that is going.
func (b *backend) othersTenant(namespace *corev1.Namespace) *tenant {
	others := slices.DeleteFunc(b.tenants.All(), func(t *tenant) bool {
		return t.Spec.Namespace != namespace.Name || t.isOurs() && t.Name == namespace.Name || t.isGoing(namespace)
	})
	if len(others) == 0 {
		return nil
	}
	return slices.MinFunc(others, func(a, b *tenant) int { return strings.Compare(a.Name, b.Name) })
}
