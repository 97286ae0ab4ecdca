// Package routes decides which trigger gets a request, and which triggers are refused. It does no I/O. The router's sidecar
// fills a Table from its watches, and the check command loads one to predict what the router does.
package routes

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/settings"
)

// RouteState is a namespace's routing state: whether its triggers have routes, and what serves them.
type RouteState int

// The routing states.
const (
	// Unserved namespaces have no routes.
	Unserved RouteState = iota
	// Static namespaces are on Fission's own list. Their triggers get every request that they match.
	Static
	// Managed namespaces are served by the invoker.
	Managed
	// Withdrawn namespaces have lost their routes but not yet their Ingresses.
	Withdrawn
)

// Namespace is what a Table needs to know of one.
type Namespace struct {
	State       RouteState
	Annotations map[string]string
	Tenant      settings.Tenant
	// Claims are those that have been stored for the namespace.
	Claims Claims
	// WasRouted says that the namespace had its routes before this table heard of it.
	WasRouted bool
}

// Table holds every namespace's trigger set. Each change touches only the routes that it affects.
type Table struct {
	rules   atomic.Pointer[Rules]
	changed func(namespace string)
	now     func() time.Time

	// mu guards the trigger sets. Requests never wait for it.
	mu   sync.Mutex
	sets map[string]*triggerSet
	// ingresses lists the triggers that want each Ingress name. The first one owns it.
	ingresses map[string][]*entry
	touched   map[string]bool

	// lookup guards what requests read. Writers hold mu as well.
	lookup    sync.RWMutex
	index     index
	functions map[types.NamespacedName]*triggerSet
	hosts     hostListings
}

// triggerSet is one namespace's part of the table.
type triggerSet struct {
	name string
	// Requests read these two, so they change under Table.lookup.
	state  RouteState
	tenant settings.Tenant

	limits confinement
	// stored are the Claims that outlast this process.
	stored    Claims
	functions map[string]types.UID
	byName    map[string]*entry
	// byAge decides which triggers are past the limit.
	byAge []*entry
}

// NewTable makes an empty table. changed is called for each namespace whose triggers have changed.
func NewTable(rules Rules, changed func(namespace string)) *Table {
	t := &Table{
		now: time.Now, changed: changed,
		sets: map[string]*triggerSet{}, ingresses: map[string][]*entry{}, touched: map[string]bool{},
		functions: map[types.NamespacedName]*triggerSet{}, hosts: hostListings{},
	}
	t.rules.Store(&rules)
	return t
}

// SetRoutes replaces the routing settings. A namespace's confinement is updated by its next SetNamespace.
func (t *Table) SetRoutes(routes settings.Routes) {
	t.mu.Lock()
	before := t.rules.Load()
	t.rules.Store(&Rules{Routes: routes, LoginPath: before.LoginPath})
	namespaces := slices.Collect(maps.Keys(t.sets))
	t.mu.Unlock()
	if before.Routes.MaxTriggers == routes.MaxTriggers {
		return
	}
	for _, namespace := range namespaces {
		t.update(namespace, func(set *triggerSet) {
			for position := min(before.Routes.MaxTriggers, routes.MaxTriggers); position < len(set.byAge); position++ {
				t.touch(set)
				t.evaluate(set, position)
			}
		})
	}
}

// Settings returns the routing settings that are in force.
func (t *Table) Settings() *settings.Routes { return &t.rules.Load().Routes }

// update applies a change to one trigger set, and calls t.changed after releasing the lock.
func (t *Table) update(namespace string, change func(*triggerSet)) {
	t.mu.Lock()
	set := t.sets[namespace]
	if set == nil {
		set = &triggerSet{name: namespace}
		t.sets[namespace] = set
	}
	change(set)
	if set.state == Unserved && len(set.byName) == 0 && len(set.functions) == 0 {
		delete(t.sets, namespace)
	}
	touched := slices.Collect(maps.Keys(t.touched))
	clear(t.touched)
	t.mu.Unlock()

	for _, name := range touched {
		t.changed(name)
	}
}

func (t *Table) touch(set *triggerSet) {
	t.touched[set.name] = true
}

// SetNamespace registers or withdraws a whole trigger set. The zero Namespace forgets one.
func (t *Table) SetNamespace(name string, namespace Namespace) {
	limits := t.rules.Load().confinementOf(namespace.Annotations)
	t.update(name, func(set *triggerSet) {
		before := set.state
		isSame := before == namespace.State && set.limits == limits && maps.Equal(set.stored, namespace.Claims)
		t.lookup.Lock()
		t.hosts.remove(set)
		set.state, set.tenant, set.limits, set.stored = namespace.State, namespace.Tenant, limits, namespace.Claims
		t.hosts.add(set)
		t.lookup.Unlock()
		if isSame {
			return
		}
		t.touch(set)
		for function := range set.functions {
			t.indexFunction(set, function)
		}
		for position, e := range set.byAge {
			if before == Unserved && namespace.WasRouted {
				e.inherit()
			}
			t.evaluate(set, position)
		}
	})
}

// SetTrigger adds or replaces a trigger.
func (t *Table) SetTrigger(trigger *fission.HTTPTrigger) {
	t.update(trigger.Namespace, func(set *triggerSet) {
		e := set.byName[trigger.Name]
		if e != nil && e.trigger.UID == trigger.UID && e.trigger.ResourceVersion == trigger.ResourceVersion && trigger.ResourceVersion != "" {
			return
		}
		t.touch(set)
		if e != nil && compareAge(e.trigger, trigger) == 0 {
			e.trigger = trigger
			t.evaluate(set, set.position(trigger))
			return
		}
		t.removeTrigger(set, trigger.Name)
		if set.byName == nil {
			set.byName = map[string]*entry{}
		}
		e = &entry{set: set, trigger: trigger}
		position := set.position(trigger)
		set.byName[trigger.Name], set.byAge = e, slices.Insert(set.byAge, position, e)
		t.evaluate(set, position)
		if limit := t.rules.Load().Routes.MaxTriggers; position < limit && limit < len(set.byAge) {
			t.evaluate(set, limit)
		}
	})
}

// DeleteTrigger removes a trigger, and lets the next in line take over its route and its Ingress name.
func (t *Table) DeleteTrigger(namespace, name string) {
	t.update(namespace, func(set *triggerSet) { t.removeTrigger(set, name) })
}

func (t *Table) removeTrigger(set *triggerSet, name string) {
	e := set.byName[name]
	if e == nil {
		return
	}
	t.touch(set)
	position := set.position(e.trigger)
	set.byAge = slices.Delete(set.byAge, position, position+1)
	delete(set.byName, name)
	e.compiled = nil
	t.claimIngress(e, false)
	t.reindex(e)
	if limit := t.rules.Load().Routes.MaxTriggers; position < limit && limit <= len(set.byAge) {
		t.evaluate(set, limit-1)
	}
}

func (s *triggerSet) position(trigger *fission.HTTPTrigger) int {
	position, _ := slices.BinarySearchFunc(s.byAge, trigger, func(e *entry, trigger *fission.HTTPTrigger) int {
		return compareAge(e.trigger, trigger)
	})
	return position
}

// SetFunction records a new or changed function.
func (t *Table) SetFunction(namespace, name string, uid types.UID) {
	t.update(namespace, func(set *triggerSet) {
		if known, exists := set.functions[name]; exists && known == uid {
			return
		}
		t.touch(set)
		if set.functions == nil {
			set.functions = map[string]types.UID{}
		}
		set.functions[name] = uid
		t.indexFunction(set, name)
	})
}

// DeleteFunction records that a function has been deleted.
func (t *Table) DeleteFunction(namespace, name string) {
	t.update(namespace, func(set *triggerSet) {
		t.touch(set)
		delete(set.functions, name)
		t.indexFunction(set, name)
	})
}

func (t *Table) indexFunction(set *triggerSet, name string) {
	key := types.NamespacedName{Namespace: set.name, Name: name}
	_, exists := set.functions[name]
	t.lookup.Lock()
	defer t.lookup.Unlock()
	if exists && (set.state == Managed || set.state == Static) {
		t.functions[key] = set
	} else {
		delete(t.functions, key)
	}
}

// NamespaceOf describes a namespace in that phase, without its Tenant and Claims. namespace is nil if it does not exist.
func NamespaceOf(namespace *corev1.Namespace, phase lifecycle.Phase, isStatic bool) (entry Namespace) {
	switch {
	case isStatic:
		return Namespace{State: Static}
	case phase == lifecycle.Managed:
		entry.State = Managed
	case phase == lifecycle.Leaving:
		entry.State = Withdrawn
	default:
		return entry
	}
	entry.Annotations, entry.WasRouted = namespace.Annotations, condition.HasBeenRouted(namespace)
	return entry
}
