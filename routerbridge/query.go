package routerbridge

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/fission"
	"nswatcher/routerbridge/invoker"
)

// target is where a request goes. The zero value means the Fission container.
type target struct {
	namespace string
	// revision is the table revision that the namespace's shard must have loaded to serve the route.
	revision Revision
	// wrongMethod is true if only the method kept a managed trigger from matching.
	wrongMethod bool
	// A managed target has a route, or the name of a function that is called at its own path.
	route    *route
	function string
}

func (to target) invocation(r *http.Request) invoker.Route {
	if to.route != nil {
		return invoker.Route{Namespace: to.namespace, Trigger: to.route.trigger, Template: to.route.template, Variables: to.route.variables(r)}
	}
	template := fission.PathOfFunction(to.namespace, to.function)
	if r.URL.Path != template {
		template += "/"
	}
	return invoker.Route{Namespace: to.namespace, Function: to.function, Template: template}
}

func (t *Table) match(method, host, path string) target {
	if t.rules.Load().isOwnPath(path) || !isClean(path) {
		return target{}
	}
	t.lookup.RLock()
	defer t.lookup.RUnlock()
	found := t.index.find(method, host, path)
	switch rest, isFunction := strings.CutPrefix(path, fission.FunctionPath); {
	case found.winner != nil && found.winner.rank == rankStatic:
		return target{}
	case isFunction:
		to, _ := t.matchFunction(rest)
		return to
	case found.winner == nil:
		// The Fission container answers GET / with 200 if no trigger matches it.
		return target{wrongMethod: found.otherMethod && (path != "/" || method != http.MethodGet)}
	default:
		return target{namespace: found.winner.trigger.Namespace, revision: found.winner.revision, route: found.winner}
	}
}

// matchFunction parses NAMESPACE/NAME, or NAME alone for the namespace "default", followed by any path.
// If both forms name an existing function, one in a static namespace takes precedence.
func (t *Table) matchFunction(rest string) (to target, namespace string) {
	first, rest, _ := strings.Cut(rest, "/")
	second, _, _ := strings.Cut(rest, "/")
	inDefault, isInDefault := t.functions[types.NamespacedName{Namespace: corev1.NamespaceDefault, Name: first}]
	named, isNamed := t.functions[types.NamespacedName{Namespace: first, Name: second}]
	switch {
	case isNamed && first != corev1.NamespaceDefault && (!isInDefault || inDefault.namespace != ""):
		return named, first
	case isInDefault:
		return inDefault, corev1.NamespaceDefault
	default:
		return target{}, first
	}
}

// OwnerOf names the namespace whose function a path below /fission-function/ would call.
func (t *Table) OwnerOf(path string) string {
	t.lookup.RLock()
	defer t.lookup.RUnlock()
	_, namespace := t.matchFunction(strings.TrimPrefix(path, fission.FunctionPath))
	return namespace
}

// Snapshot is what a namespace's shard must load.
type Snapshot struct {
	Revision Revision
	// Triggers leaves out those that would harm the shard or another namespace.
	Triggers []*fission.HTTPTrigger
	// CatchAlls counts the triggers that match UnclaimedPath, each for a host of its own.
	CatchAlls int
}

// Snapshot returns what a namespace's shard must load. It returns false unless the namespace is Managed or Withdrawn.
func (t *Table) Snapshot(namespace string) (Snapshot, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	set := t.sets[namespace]
	if set == nil || !set.hasShard() {
		return Snapshot{}, false
	}
	snapshot := Snapshot{Revision: set.revision}
	for _, e := range set.byAge {
		if !e.admitted() {
			continue
		}
		snapshot.Triggers = append(snapshot.Triggers, e.trigger)
		if e.trigger.Spec.Host != "" && e.compiled[0].matches(UnclaimedPath) {
			snapshot.CatchAlls++
		}
	}
	return snapshot, true
}

// Revision grows with every change, in any namespace.
func (t *Table) Revision() Revision {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lastChange
}

// WantsIngress reports whether any trigger that a router loads has an Ingress of that name.
func (t *Table) WantsIngress(name string) bool { return t.IngressOwner(name) != nil }

// IngressOwner is the trigger that has the Ingress of that name, or nil.
func (t *Table) IngressOwner(name string) *fission.HTTPTrigger {
	t.mu.Lock()
	defer t.mu.Unlock()
	if claimants := t.ingresses[name]; len(claimants) > 0 {
		return claimants[0].trigger
	}
	return nil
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

// Verdicts reports whether each trigger of a managed namespace is served, sorted by name.
func (t *Table) Verdicts(namespace string) []Verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	set := t.sets[namespace]
	if set == nil || set.state != Managed {
		return nil
	}
	verdicts := make([]Verdict, len(set.byAge))
	for i, e := range set.byAge {
		found := t.verdict(e)
		verdicts[i] = Verdict{Trigger: e.trigger, Reason: found.reason, Message: found.message}
	}
	slices.SortFunc(verdicts, func(a, b Verdict) int { return cmp.Compare(a.Trigger.Name, b.Trigger.Name) })
	return verdicts
}

func (t *Table) verdict(e *entry) refusal {
	if len(e.compiled) == 0 {
		return e.refusal
	}
	if e.lostIngress {
		return refuse(ReasonIngressNameTaken, "A trigger in another namespace already has an Ingress named %q, and Fission keeps all Ingresses in one namespace: rename this trigger, or turn createingress off.", e.trigger.Name)
	}
	if name, missing := e.missingFunction(); missing {
		return refuse(ReasonFunctionNotFound, "The function %q does not exist in this namespace: create it, or point the trigger at another.", name)
	}

	// A route is in conflict if its sample path goes to another namespace. A narrower route inside it is not a conflict.
	widest := e.compiled[0]
	if !isClean(widest.sample) && widest.check == nil {
		return refuse(ReasonInvalidRoute, "The path %q matches nothing, because requests with //, /./ or /../ are redirected: remove them.", e.trigger.Spec.Path())
	}
	var lost []string
	for _, method := range widest.methods {
		winner := t.index.find(method, widest.host, widest.sample).winner
		if winner != nil && winner.trigger.Namespace != e.set.name && widest.matches(widest.sample) {
			lost = append(lost, method)
		}
	}
	if len(lost) == 0 {
		return refusal{}
	}
	return refuse(ReasonRouteConflict, "A trigger in another namespace takes precedence for %s %s%s: choose another path or host. This trigger takes over if that one is removed.",
		strings.Join(lost, ","), widest.host, e.trigger.Spec.Path())
}

// Judge returns the verdicts that a router would reach for every managed namespace, sorted by namespace and name.
func Judge(rules Rules, namespaces map[string]Namespace, triggers []*fission.HTTPTrigger, functions []*fission.Function) []Verdict {
	table := NewTable(rules, func(string) {})
	for _, function := range functions {
		table.SetFunction(function.Namespace, function.Name, function.UID)
	}
	for _, trigger := range triggers {
		table.SetTrigger(trigger)
	}
	for name, namespace := range namespaces {
		table.SetNamespace(name, namespace)
	}
	var verdicts []Verdict
	for _, name := range slices.Sorted(maps.Keys(namespaces)) {
		verdicts = append(verdicts, table.Verdicts(name)...)
	}
	return verdicts
}
