package routes

import (
	"cmp"
	"slices"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
)

// entry is a trigger with its compiled routes, or the reason why it is refused.
type entry struct {
	set     *triggerSet
	trigger *fission.HTTPTrigger
	// compiled is empty if the trigger is refused, or its namespace is not served.
	compiled []*route
	refusal  refusal
	// indexed holds the trigger's routes that are currently in the index.
	indexed []*route
	// route and ingress say since when the trigger has had its route, and wanted its Ingress.
	route, ingress claim
	// claimsIngress is true while the trigger wants an Ingress. lostIngress is true while another trigger owns that name.
	claimsIngress, lostIngress bool
}

func (e *entry) missingFunction() (string, bool) {
	for _, name := range functionsOf(e.trigger) {
		if _, exists := e.set.functions[name]; !exists {
			return name, true
		}
	}
	return "", false
}

// evaluate validates, compiles and indexes the trigger at the given position in set.byAge.
func (t *Table) evaluate(set *triggerSet, position int) {
	e, limit := set.byAge[position], t.rules.Load().Routes.MaxTriggers
	e.compiled, e.refusal = nil, refusal{}
	switch {
	case set.state == Unserved:
	case set.state == Static:
		e.compiled = compileStatic(e.trigger)
	case position >= limit:
		e.refusal = refuse(reasons.TooManyTriggers, "Only a namespace's %d oldest HTTPTriggers are served: delete some, or raise routes.maxTriggers in nswatcher's Helm values.", limit)
	default:
		e.compiled, e.refusal = t.rules.Load().validate(e.trigger, set.limits)
	}
	e.updateClaims(t.now)
	t.claimIngress(e, e.trigger.Spec.CreateIngress && (set.state == Static || len(e.compiled) > 0))
	t.reindex(e)
}

// claimIngress adds or removes a trigger's claim to the Ingress of its name. Fission creates all Ingresses
// in its own namespace, so two triggers with the same name would overwrite and delete each other's Ingress.
func (t *Table) claimIngress(e *entry, wanted bool) {
	if !wanted && !e.claimsIngress {
		return
	}
	name := e.trigger.Name
	claimants := slices.DeleteFunc(t.ingresses[name], func(other *entry) bool { return other == e })
	e.claimsIngress, e.lostIngress = wanted, false
	if wanted {
		place, _ := slices.BinarySearchFunc(claimants, e, compareClaims)
		claimants = slices.Insert(claimants, place, e)
	}
	t.ingresses[name] = claimants
	if len(claimants) == 0 {
		delete(t.ingresses, name)
	}
	for place, other := range claimants {
		if lost := place > 0 && other.set.state != Static; lost != other.lostIngress {
			other.lostIngress = lost
			t.touch(other.set)
			t.reindex(other)
		}
	}
}

func compareClaims(a, b *entry) int {
	switch aStatic, bStatic := a.set.state == Static, b.set.state == Static; {
	case aStatic && !bStatic:
		return -1
	case bStatic && !aStatic:
		return 1
	default:
		return cmp.Or(cmp.Compare(a.ingress.since, b.ingress.since), compareAge(a.trigger, b.trigger))
	}
}

// reindex replaces an entry's routes in the index. It holds the lock throughout, so that no request sees them missing.
func (t *Table) reindex(e *entry) {
	// A trigger whose Function is missing keeps its route, or another namespace would get its requests.
	serves := e.set.state == Static || e.set.state == Managed && !e.lostIngress
	t.lookup.Lock()
	defer t.lookup.Unlock()
	for _, r := range e.indexed {
		t.index.remove(r)
	}
	e.indexed = nil
	if serves {
		e.indexed = e.compiled
	}
	for _, r := range e.indexed {
		r.set, r.since = e.set, e.route.since
		t.index.add(r)
	}
}
