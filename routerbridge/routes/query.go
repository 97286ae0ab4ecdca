package routes

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

// Target is where a request goes. The zero value means no function.
type Target struct {
	Namespace string
	// Tenant is read together with the route, so that no request finds a route without its suspension.
	Tenant settings.Tenant
	// WrongMethod is true if only the method kept a managed trigger from matching.
	WrongMethod bool
	// Function is set for a call to a function's own path. Any other Target in a namespace has a route.
	Function string
	route    *route
}

// Trigger returns the matched trigger, the template that matched, and the values of its variables in the request.
func (to Target) Trigger(r *http.Request) (_ *fission.HTTPTrigger, template string, variables map[string]string) {
	return to.route.trigger, to.route.template, to.route.variables(r)
}

// Match finds the managed Target of a request.
func (t *Table) Match(method, host, path string) Target {
	if t.rules.Load().isOwnPath(path) || !isClean(path) {
		return Target{}
	}
	t.lookup.RLock()
	defer t.lookup.RUnlock()
	found := t.index.find(method, host, path)
	switch best := winner(found.matches, t.hosts.ownersOf(host)); {
	case best != nil && best.rank == rankStatic:
		return Target{}
	case strings.HasPrefix(path, fission.FunctionPath):
		return targetOf(t.matchFunction(path))
	case best == nil:
		// The Fission container answers GET / with 200 if no trigger matches it.
		return Target{WrongMethod: found.otherMethod && (path != "/" || method != http.MethodGet)}
	default:
		return Target{Namespace: best.set.name, Tenant: best.set.tenant, route: best}
	}
}

// HasStaticTrigger reports whether a static namespace's trigger gets the request.
func (t *Table) HasStaticTrigger(method, host, path string) bool {
	t.lookup.RLock()
	defer t.lookup.RUnlock()
	best := winner(t.index.find(method, host, path).matches, nil)
	return best != nil && best.rank == rankStatic
}

func targetOf(set *triggerSet, function string) Target {
	if set == nil || set.state != Managed {
		return Target{}
	}
	return Target{Namespace: set.name, Tenant: set.tenant, Function: function}
}

// NamespaceIn reads the first segment after /fission-function/.
func NamespaceIn(path string) string {
	namespace, _, _ := strings.Cut(strings.TrimPrefix(path, fission.FunctionPath), "/")
	return namespace
}

// matchFunction reads NAMESPACE/NAME, or NAME alone for the namespace "default", followed by any path.
// If both forms name an existing function, one in a static namespace takes precedence.
func (t *Table) matchFunction(path string) (_ *triggerSet, function string) {
	inDefault, name := t.functionOf(corev1.NamespaceDefault, path)
	if namespace := NamespaceIn(path); namespace != corev1.NamespaceDefault && (inDefault == nil || inDefault.state != Static) {
		if named, name := t.functionOf(namespace, path); named != nil {
			return named, name
		}
	}
	return inDefault, name
}

// functionOf finds the function of one namespace that a path calls.
func (t *Table) functionOf(namespace, path string) (_ *triggerSet, function string) {
	rest, isInside := strings.CutPrefix(path, fission.PathOfFunction(namespace, ""))
	if !isInside || !isClean(path) {
		return nil, ""
	}
	function, _, _ = strings.Cut(rest, "/")
	return t.functions[types.NamespacedName{Namespace: namespace, Name: function}], function
}

// MatchOwnFunction is Match for an event, which goes to a function of its own namespace or nowhere.
// served is false unless that namespace is managed.
func (t *Table) MatchOwnFunction(namespace, path string) (_ Target, served bool) {
	t.lookup.RLock()
	to := targetOf(t.functionOf(namespace, path))
	t.lookup.RUnlock()
	return to, to.Namespace != "" || t.StateOf(namespace) == Managed
}

// StateOf returns the state that SetNamespace has given a namespace.
func (t *Table) StateOf(namespace string) RouteState {
	t.mu.Lock()
	defer t.mu.Unlock()
	if set := t.sets[namespace]; set != nil {
		return set.state
	}
	return Unserved
}

// OwnerOf names the namespace whose function a path below /fission-function/ calls.
func (t *Table) OwnerOf(path string) (namespace string, _ RouteState) {
	t.lookup.RLock()
	defer t.lookup.RUnlock()
	if set, _ := t.matchFunction(path); set != nil {
		return set.name, set.state
	}
	return NamespaceIn(path), Unserved
}

// IngressNames lists the names of the Ingresses that triggers ask for.
func (t *Table) IngressNames() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.ingresses))
}

// IngressOwner is the trigger that has the Ingress of that name, or nil. A trigger that has lost its route has none.
func (t *Table) IngressOwner(name string) *fission.HTTPTrigger {
	t.mu.Lock()
	defer t.mu.Unlock()
	claimants := t.ingresses[name]
	if len(claimants) == 0 || claimants[0].set.state == Managed && t.conflictOf(claimants[0]) != (refusal{}) {
		return nil
	}
	return claimants[0].trigger
}

// Managed lists the namespaces in the Managed state, in no particular order.
func (t *Table) Managed() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var managed []string
	for name, set := range t.sets {
		if set.state == Managed {
			managed = append(managed, name)
		}
	}
	return managed
}
