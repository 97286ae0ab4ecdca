// Package provisioner holds the RBAC contract, and keeps it in each managed namespace.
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
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

// Options configures a Provisioner.
type Options struct {
	FissionNamespace string
	Accounts         settings.Accounts
	Reporter         report.Reporter
	// Changed hears that an object of ours, or one that we use, has changed or gone.
	Changed func(namespace string)
}

// Provisioner may work on many namespaces at once, but on each from one goroutine at a time.
type Provisioner struct {
	client  kubernetes.Interface
	options Options

	components map[fission.Component]binding
	accounts   map[string]*ledger
	// given is what those accounts are given.
	given atomic.Pointer[settings.Accounts]
	// delegated are the accounts, Roles and RoleBindings of the Delegates.
	delegated        []slot
	delegateBindings []binding
	all              []slot

	claims claims
}

// binding is a RoleBinding, with a right that nothing else gives to its account.
type binding struct {
	slot
	shape bindingShape
	proof Right
}

// New makes a Provisioner. All but Inspect needs its Mirrors running and synced.
func New(client kubernetes.Interface, o Options) *Provisioner {
	p := &Provisioner{client: client, options: o, components: map[fission.Component]binding{}, accounts: map[string]*ledger{}}
	p.given.Store(&o.Accounts)
	for _, c := range fission.Components {
		if IsBound(c) {
			role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: TenantRoleName(c)}
			p.components[c] = p.newBinding(RoleName(c), role, Account{Namespace: o.FissionNamespace, Name: c.Account()}, Contract(c))
			p.all = append(p.all, p.components[c].slot)
		}
	}
	for _, d := range Delegates {
		account := newSlot(p, "ServiceAccount", d.Account, accountShape{&p.given},
			func(namespace string) typedClient[*corev1.ServiceAccount, *corev1.ServiceAccountList] {
				return client.CoreV1().ServiceAccounts(namespace)
			})
		role := newSlot(p, "Role", d.Role, roleShape{d.Grants.Rules()},
			func(namespace string) typedClient[*rbacv1.Role, *rbacv1.RoleList] {
				return client.RbacV1().Roles(namespace)
			})
		bound := p.newBinding(d.Role, rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: d.Role}, Account{Name: d.Account}, d.Grants)
		p.accounts[d.Account] = account.ledger
		p.delegated, p.delegateBindings = append(p.delegated, account, role, bound.slot), append(p.delegateBindings, bound)
	}
	p.all = append(p.all, p.delegated...)
	return p
}

func (p *Provisioner) newBinding(name string, role rbacv1.RoleRef, account Account, grants Grants) binding {
	wanted := bindingShape{role: role, account: account}
	in := func(namespace string) typedClient[*rbacv1.RoleBinding, *rbacv1.RoleBindingList] {
		return p.client.RbacV1().RoleBindings(namespace)
	}
	return binding{slot: newSlot(p, "RoleBinding", name, wanted, in), shape: wanted, proof: grants.In(Tenant).Rights()[0]}
}

// SetAccounts changes Options.Accounts. Changed then hears of each namespace whose accounts differ.
func (p *Provisioner) SetAccounts(accounts settings.Accounts) {
	if reflect.DeepEqual(*p.given.Swap(&accounts), accounts) {
		return
	}
	for _, book := range p.accounts {
		book.judgeAnew()
	}
}

// Mirrors are the watches behind the caches: one for each object of the contract, over all namespaces.
func (p *Provisioner) Mirrors() []mirror.Source {
	sources := make([]mirror.Source, len(p.all))
	for i, s := range p.all {
		sources[i] = s
	}
	return sources
}

func (p *Provisioner) bindingsOf(components []fission.Component) []binding {
	var bindings []binding
	for _, c := range fission.Components {
		// The executor's binding is what lets the provisioner make the rest.
		if b, bound := p.components[c]; bound && (c == fission.Executor || slices.Contains(components, c)) {
			bindings = append(bindings, b)
		}
	}
	return bindings
}

func slotsOf(bindings []binding) []slot {
	slots := make([]slot, len(bindings))
	for i, b := range bindings {
		slots[i] = b.slot
	}
	return slots
}

func (p *Provisioner) wanted(components []fission.Component) []slot {
	return append(slotsOf(p.bindingsOf(components)), p.delegated...)
}

// isEssential is false for the binding of a component that a provisioned namespace may be without.
func (p *Provisioner) isEssential(s slot) bool { return slices.Contains(p.wanted(nil), s) }

// InPlace reports, from the caches, whether Ensure would write nothing.
func (p *Provisioner) InPlace(ns *corev1.Namespace, components []fission.Component) bool {
	return !slices.ContainsFunc(p.wanted(components), func(s slot) bool { return !s.cached(ns.Name).serves() })
}

// Holds reports, from the caches, whether any object with our marks is in the namespace. It may be a copy.
func (p *Provisioner) Holds(namespace string) bool {
	return slices.ContainsFunc(p.all, func(s slot) bool { return s.cached(namespace).isOurs() })
}

// HoldsOwn reports, from the caches, whether any object was made for this very namespace.
// That proves that the namespace has had the label.
func (p *Provisioner) HoldsOwn(ns *corev1.Namespace) bool {
	return slices.ContainsFunc(p.all, func(s slot) bool { return s.get(ns.Name).isMadeFor(ns.UID) })
}

// HasBound reports, from the caches, whether the namespace has a RoleBinding of ours for the component.
func (p *Provisioner) HasBound(namespace string, c fission.Component) bool {
	b, bindable := p.components[c]
	return bindable && b.cached(namespace).isOurs()
}

// AccountCreated is when a Delegate's ServiceAccount was created, or zero if that is not known.
func (p *Provisioner) AccountCreated(namespace, account string) time.Time {
	if book, ok := p.accounts[account]; ok {
		return book.createdAt(namespace)
	}
	return time.Time{}
}

// Inspection is the state of one object of the contract, or why it could not be read.
type Inspection struct {
	// Object is "Kind/name".
	Object   string
	Standing Standing
	Err      error
}

// Inspect reads each object that the namespace should have from the API server, and changes nothing.
func (p *Provisioner) Inspect(ctx context.Context, namespace string, components []fission.Component) []Inspection {
	var found []Inspection
	for _, s := range p.wanted(components) {
		standing, err := s.inspect(ctx, namespace)
		found = append(found, Inspection{Object: s.String(), Standing: standing, Err: err})
	}
	return found
}

// Remove deletes what is ours, and leaves copies from other namespaces. An account stays, no longer ours, if others have
// added to it, or with keepAccounts: the namespace has become static, and the tokens of the host's pods would die with it.
func (p *Provisioner) Remove(ctx context.Context, ns *corev1.Namespace, keepAccounts bool) error {
	return report.Step(ctx, "remove rights", func(ctx context.Context) error {
		return together(p.all, func(_ int, s slot) error {
			return report.Step(ctx, "remove", func(ctx context.Context) error {
				err := persist(ctx, func(ctx context.Context) error { return s.remove(ctx, ns, keepAccounts) })
				if namespaceIsGoing(err) {
					return nil
				}
				return explain("remove "+s.String(), err)
			}, objectAttribute(s))
		})
	})
}

func objectAttribute(s slot) attribute.KeyValue { return attribute.String("object", s.String()) }

// together works on all items at once. It returns the error of the first item and not the earliest
// in time, so that the same fault gives the same condition.
func together[T any](items []T, work func(int, T) error) error {
	errs := make([]error, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { errs[i] = work(i, item) })
	}
	group.Wait()
	return cmp.Or(errs...)
}
