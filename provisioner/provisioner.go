// Package provisioner creates, repairs and removes the ServiceAccounts, Roles and RoleBindings that package contract lists
// for a managed namespace. agent/onboarding calls it when it reconciles a namespace.
package provisioner

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/provisioner/contract"
)

// Options configures a Provisioner.
type Options struct {
	FissionNamespace string
	Accounts         settings.Accounts
	Reporter         report.Reporter
	// Changed is called when an object that nswatcher owns or uses has changed or been deleted.
	Changed func(namespace string)
}

// Provisioner keeps the contract's objects in managed namespaces. It may work on many namespaces at once,
// but on each from only one goroutine at a time.
type Provisioner struct {
	client  kubernetes.Interface
	options Options

	components map[fission.Component]binding
	accounts   map[string]*objectCache
	// accountSettings holds the pull secrets and annotations to put on those ServiceAccounts.
	accountSettings atomic.Pointer[settings.Accounts]
	// delegated holds the ServiceAccounts, Roles and RoleBindings of the Delegates.
	delegated        []managedObject
	delegateBindings []binding
	// retired is contract.RetiredBinding.
	retired managedObject
	all     []managedObject

	claims claims
}

// binding is a RoleBinding. Only this binding grants the permission probe, so an access review of probe
// shows whether the binding is effective.
type binding struct {
	managedObject
	shape bindingShape
	probe contract.Permission
}

// New makes a Provisioner. Every method except Inspect needs the Mirrors to be running and synced.
func New(client kubernetes.Interface, o Options) *Provisioner {
	p := &Provisioner{client: client, options: o, components: map[fission.Component]binding{}, accounts: map[string]*objectCache{}}
	p.accountSettings.Store(&o.Accounts)
	for _, c := range fission.Components {
		if contract.IsBound(c) {
			p.components[c] = p.newBinding(contract.RoleName(c), p.shapeFor(c), contract.Of(c))
			p.all = append(p.all, p.components[c].managedObject)
		}
	}
	for _, d := range contract.Delegates {
		account := newManagedObject(p, "ServiceAccount", d.Account, accountShape{&p.accountSettings},
			func(namespace string) typedClient[*corev1.ServiceAccount, *corev1.ServiceAccountList] {
				return client.CoreV1().ServiceAccounts(namespace)
			})
		role := newManagedObject(p, "Role", d.Role, roleShape{d.Rules.PolicyRules()},
			func(namespace string) typedClient[*rbacv1.Role, *rbacv1.RoleList] {
				return client.RbacV1().Roles(namespace)
			})
		bound := p.newBinding(d.Role, bindingShape{role: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: d.Role}, account: contract.Account{Name: d.Account}}, d.Rules)
		p.accounts[d.Account] = account.objectCache
		p.delegated, p.delegateBindings = append(p.delegated, account, role, bound.managedObject), append(p.delegateBindings, bound)
	}
	// Nothing has the empty shape, so such a RoleBinding always has its namespace reconciled.
	p.retired = p.bindingObject(contract.RetiredBinding, bindingShape{})
	p.all = slices.Concat(p.all, p.delegated, []managedObject{p.retired})
	return p
}

func (p *Provisioner) shapeFor(c fission.Component) bindingShape {
	return bindingShape{
		role:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: contract.TenantRoleName(c)},
		account: contract.Account{Namespace: p.options.FissionNamespace, Name: c.Account()},
	}
}

func (p *Provisioner) newBinding(name string, wanted bindingShape, rules contract.Rules) binding {
	return binding{managedObject: p.bindingObject(name, wanted), shape: wanted, probe: rules.In(contract.Tenant).Permissions()[0]}
}

func (p *Provisioner) bindingObject(name string, shape bindingShape) managedObject {
	return newManagedObject(p, "RoleBinding", name, shape, func(namespace string) typedClient[*rbacv1.RoleBinding, *rbacv1.RoleBindingList] {
		return p.client.RbacV1().RoleBindings(namespace)
	})
}

// SetAccounts changes Options.Accounts. Changed is then called for each namespace whose ServiceAccounts need an update.
func (p *Provisioner) SetAccounts(accounts settings.Accounts) {
	if reflect.DeepEqual(*p.accountSettings.Swap(&accounts), accounts) {
		return
	}
	for _, store := range p.accounts {
		store.requestRelist()
	}
}

// Mirrors returns the watches that fill the caches: one cluster-wide watch for each object of the contract.
func (p *Provisioner) Mirrors() []mirror.Source {
	sources := make([]mirror.Source, len(p.all))
	for i, m := range p.all {
		sources[i] = m
	}
	return sources
}

func (p *Provisioner) bindingsOf(components []fission.Component) []binding {
	var bindings []binding
	for _, c := range fission.Components {
		// The executor is always bound, because its RoleBinding lets the provisioner create the other objects.
		if b, bound := p.components[c]; bound && (c == fission.Executor || slices.Contains(components, c)) {
			bindings = append(bindings, b)
		}
	}
	return bindings
}

func objectsOf(bindings []binding) []managedObject {
	objects := make([]managedObject, len(bindings))
	for i, b := range bindings {
		objects[i] = b.managedObject
	}
	return objects
}

func (p *Provisioner) wanted(components []fission.Component) []managedObject {
	return append(objectsOf(p.bindingsOf(components)), p.delegated...)
}

// isEssential reports whether every provisioned namespace has the object. Most components are bound only when needed.
func (p *Provisioner) isEssential(m managedObject) bool { return slices.Contains(p.wanted(nil), m) }

// InPlace reports, from the caches, whether Ensure would write nothing.
func (p *Provisioner) InPlace(ns *corev1.Namespace, components []fission.Component) bool {
	return !p.hasRetired(ns) && !slices.ContainsFunc(p.wanted(components), func(m managedObject) bool { return !m.cached(ns.Name).isUsable() })
}

// hasRetired is false for a copy from another namespace, which is never removed.
func (p *Provisioner) hasRetired(ns *corev1.Namespace) bool {
	found := p.retired.get(ns.Name)
	return found.isMadeFor(ns.UID) || found.isMadeFor("")
}

// HasOurObjects reports, from the caches, whether the namespace has any object with nswatcher's label or annotation.
// That object may be a copy from another namespace.
func (p *Provisioner) HasOurObjects(namespace string) bool {
	return slices.ContainsFunc(p.all, func(m managedObject) bool { return m.cached(namespace).isOurs() })
}

// HasOwnObjects reports, from the caches, whether any object was created for a namespace with this UID.
// If so, the namespace has been labelled at some time.
func (p *Provisioner) HasOwnObjects(ns *corev1.Namespace) bool {
	return slices.ContainsFunc(p.all, func(m managedObject) bool { return m.get(ns.Name).isMadeFor(ns.UID) })
}

// HasBound reports, from the caches, whether the namespace has a RoleBinding of ours for the component.
func (p *Provisioner) HasBound(namespace string, c fission.Component) bool {
	b, bindable := p.components[c]
	return bindable && b.cached(namespace).isOurs()
}

// AccountCreated is when a Delegate's ServiceAccount was created, or zero if that is not known.
func (p *Provisioner) AccountCreated(namespace, account string) time.Time {
	if store, ok := p.accounts[account]; ok {
		return store.createdAt(namespace)
	}
	return time.Time{}
}

// Inspection is the state of one object of the contract, or why it could not be read.
type Inspection struct {
	// Object is "Kind/name".
	Object      string
	ObjectState ObjectState
	Err         error
}

// Inspect reads each object that the namespace should have from the API server, and changes nothing.
func (p *Provisioner) Inspect(ctx context.Context, namespace string, components []fission.Component) []Inspection {
	var found []Inspection
	for _, m := range p.wanted(components) {
		state, err := m.inspect(ctx, namespace)
		found = append(found, Inspection{Object: m.String(), ObjectState: state, Err: err})
	}
	return found
}

// Remove deletes the objects that nswatcher owns, except for copies from other namespaces.
// A ServiceAccount is disowned instead of deleted if others have added to it, or if keepAccounts is set.
// Set keepAccounts when the namespace has become static: deleting would invalidate the tokens of the pods that Fission runs there.
func (p *Provisioner) Remove(ctx context.Context, ns *corev1.Namespace, keepAccounts bool) error {
	return report.Step(ctx, "remove rights", func(ctx context.Context) error {
		return inParallel(p.all, func(_ int, m managedObject) error {
			return stepOn(ctx, "remove", m, func(ctx context.Context) error {
				err := retry(ctx, func(ctx context.Context) error { return m.remove(ctx, ns, keepAccounts) })
				if isNamespaceDeleted(err) {
					return nil
				}
				return Explain("remove "+m.String(), err)
			})
		})
	})
}

// stepOn is a step whose span names the object. Its metric does not.
func stepOn(ctx context.Context, verb string, m managedObject, work func(context.Context) error) error {
	return report.Step(ctx, verb, func(ctx context.Context) error {
		trace.SpanFromContext(ctx).SetName(verb + " " + m.String())
		return work(ctx)
	}, attribute.String("object", m.String()))
}

// inParallel calls work for all items at once. It returns the first error in item order, not in time,
// so that the same fault always produces the same condition.
func inParallel[T any](items []T, work func(int, T) error) error {
	errs := make([]error, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { errs[i] = work(i, item) })
	}
	group.Wait()
	return cmp.Or(errs...)
}
