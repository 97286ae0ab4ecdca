// Package routerbridge is the reverse proxy in front of Fission's router. Package agent/router fills a Table from its
// watches, and the Table decides which namespace a request belongs to. A Bridge then passes the request to the
// Fission container, to package invoker, or to that namespace's router shard (a stock Fission router for one namespace).
// The check command uses Judge to predict which triggers are refused.
package routerbridge

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

// Standing is a namespace's routing state: whether its triggers have routes, and what serves them.
type Standing int

// The routing states.
const (
	// Unserved namespaces have no routes.
	Unserved Standing = iota
	// Static namespaces are on Fission's own list. Every request that their triggers match goes to the Fission container.
	Static
	// Managed namespaces are served by the invoker or by router shards.
	Managed
	// Withdrawn namespaces have lost their routes but not yet their Ingresses.
	Withdrawn
)

// Namespace is what a Table needs to know of one.
type Namespace struct {
	Standing    Standing
	Annotations map[string]string
}

// Revision counts a Table's changes.
type Revision uint64

// Table holds every namespace's trigger set. Each change touches only the routes that it affects.
type Table struct {
	rules   atomic.Pointer[Rules]
	calls   *callLimits
	changed func(namespace string)

	// mu guards the trigger sets. Requests never wait for it.
	mu       sync.Mutex
	revision Revision
	// lastChange lags behind revision while updates change nothing.
	lastChange Revision
	sets       map[string]*triggerSet
	// ingresses lists the triggers that want each Ingress name. The first one owns it.
	ingresses map[string][]*entry
	touched   map[string]bool

	// lookup guards what requests read. Writers hold mu as well.
	lookup    sync.RWMutex
	index     index
	functions map[types.NamespacedName]target
}

// triggerSet is one namespace's part of the table.
type triggerSet struct {
	name      string
	state     Standing
	limits    confinement
	revision  Revision
	functions map[string]types.UID
	byName    map[string]*entry
	// byAge decides which triggers are past the limit.
	byAge []*entry
}

func (s *triggerSet) hasShard() bool { return s.state == Managed || s.state == Withdrawn }

// NewTable makes an empty table. changed is called for each namespace whose Snapshot has changed.
func NewTable(rules Rules, changed func(namespace string)) *Table {
	t := &Table{
		calls: newCallLimits(), changed: changed,
		sets: map[string]*triggerSet{}, ingresses: map[string][]*entry{}, touched: map[string]bool{},
		functions: map[types.NamespacedName]target{},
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

// update applies a change to one trigger set, and calls t.changed after releasing the lock.
func (t *Table) update(namespace string, change func(*triggerSet)) {
	t.mu.Lock()
	set := t.sets[namespace]
	if set == nil {
		set = &triggerSet{name: namespace}
		t.sets[namespace] = set
	}
	t.revision++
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
	set.revision, t.lastChange = t.revision, t.revision
	if set.hasShard() {
		t.touched[set.name] = true
	}
}

// SetNamespace registers or withdraws a whole trigger set. The zero Namespace forgets one.
func (t *Table) SetNamespace(name string, namespace Namespace) {
	if namespace.Standing != Managed {
		t.calls.forget(name)
	}
	limits := t.rules.Load().confinementOf(namespace.Annotations)
	t.update(name, func(set *triggerSet) {
		if set.state == namespace.Standing && set.limits == limits {
			return
		}
		set.state, set.limits = namespace.Standing, limits
		t.touch(set)
		for function := range set.functions {
			t.indexFunction(set, function)
		}
		for position := range set.byAge {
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
		t.touch(set)
		if known, exists := set.functions[name]; exists && known == uid {
			return
		}
		if set.functions == nil {
			set.functions = map[string]types.UID{}
		}
		set.functions[name] = uid
		t.functionChanged(set, name)
	})
}

// DeleteFunction records that a function has been deleted.
func (t *Table) DeleteFunction(namespace, name string) {
	t.update(namespace, func(set *triggerSet) {
		t.touch(set)
		delete(set.functions, name)
		t.functionChanged(set, name)
	})
}

func (t *Table) functionChanged(set *triggerSet, name string) {
	t.indexFunction(set, name)
	if set.state != Managed {
		return
	}
	for _, e := range set.byAge {
		reference := e.trigger.Spec.Function
		if _, weighted := reference.Weights[name]; weighted || reference.Name == name {
			t.reindex(e)
		}
	}
}

func (t *Table) indexFunction(set *triggerSet, name string) {
	key := types.NamespacedName{Namespace: set.name, Name: name}
	_, exists := set.functions[name]
	t.lookup.Lock()
	defer t.lookup.Unlock()
	switch {
	case exists && set.state == Managed:
		t.functions[key] = target{namespace: set.name, revision: t.revision, function: name}
	case exists && set.state == Static:
		t.functions[key] = target{}
	default:
		delete(t.functions, key)
	}
}
