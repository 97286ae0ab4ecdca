package routerbridge

import (
	"slices"

	"nswatcher/internal/fission"
)

// entry is a trigger and what the table has made of it.
type entry struct {
	set     *triggerSet
	trigger *fission.HTTPTrigger
	// compiled is empty if the trigger is refused for what it says, or its namespace is not served.
	compiled []*route
	refusal  refusal
	// entered are its routes in the index.
	entered []*route
	// claimsIngress is true while it is in line for its Ingress name, and lostIngress while it is not first.
	claimsIngress, lostIngress bool
}

// admitted reports whether the namespace's shard may see the trigger.
func (e *entry) admitted() bool { return len(e.compiled) > 0 && !e.lostIngress }

func (e *entry) missingFunction() (string, bool) {
	for _, name := range functionsOf(e.trigger) {
		if _, exists := e.set.functions[name]; !exists {
			return name, true
		}
	}
	return "", false
}

// judge decides afresh about the trigger at a position by age.
func (t *Table) judge(set *triggerSet, position int) {
	e, limit := set.byAge[position], t.rules.Load().Routes.MaxTriggers
	e.compiled, e.refusal = nil, refusal{}
	switch {
	case set.standing == Unserved:
	case set.standing == Static:
		e.compiled = compileStatic(e.trigger)
	case position >= limit:
		e.refusal = refuse(ReasonTooManyTriggers, "Only a namespace's %d oldest HTTPTriggers are served: delete some, or raise routes.maxTriggers in nswatcher's Helm values.", limit)
	default:
		e.compiled, e.refusal = t.rules.Load().vet(e.trigger, set.limits)
	}
	t.claimIngress(e, e.trigger.Spec.CreateIngress && (set.standing == Static || len(e.compiled) > 0))
	t.enter(e)
}

// claimIngress puts a trigger in line for the Ingress of its name, or takes it out. Fission makes all
// Ingresses in its own namespace, so any two triggers of one name would overwrite and delete each other's.
func (t *Table) claimIngress(e *entry, wanted bool) {
	if !wanted && !e.claimsIngress {
		return
	}
	name := e.trigger.Name
	line := slices.DeleteFunc(t.ingresses[name], func(other *entry) bool { return other == e })
	e.claimsIngress, e.lostIngress = wanted, false
	if wanted {
		place, _ := slices.BinarySearchFunc(line, e, compareClaims)
		line = slices.Insert(line, place, e)
	}
	t.ingresses[name] = line
	if len(line) == 0 {
		delete(t.ingresses, name)
	}
	for place, other := range line {
		if lost := place > 0 && other.set.standing != Static; lost != other.lostIngress {
			other.lostIngress = lost
			t.touch(other.set)
			t.enter(other)
		}
	}
}

func compareClaims(a, b *entry) int {
	switch aStatic, bStatic := a.set.standing == Static, b.set.standing == Static; {
	case aStatic && !bStatic:
		return -1
	case bStatic && !aStatic:
		return 1
	default:
		return compareAge(a.trigger, b.trigger)
	}
}

// enter brings the index in line with an entry, in one step so that no request sees a gap.
func (t *Table) enter(e *entry) {
	serves := e.set.standing == Static
	if e.set.standing == Managed && e.admitted() {
		_, missing := e.missingFunction()
		serves = !missing
	}

	t.lookup.Lock()
	defer t.lookup.Unlock()
	for _, r := range e.entered {
		t.index.remove(r)
	}
	e.entered = nil
	if serves {
		e.entered = e.compiled
	}
	for _, r := range e.entered {
		r.revision = t.revision
		t.index.add(r)
	}
}
