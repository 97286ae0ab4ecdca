package routes

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
)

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
		return refuse(reasons.IngressNameTaken, "A trigger in another namespace already has an Ingress named %q, and Fission keeps all Ingresses in one namespace: rename this trigger, or turn createingress off.", e.trigger.Name)
	}
	if widest := e.compiled[0]; !isClean(widest.sample) && widest.check == nil {
		return refuse(reasons.InvalidRoute, "The path %q matches nothing, because requests with //, /./ or /../ are redirected: remove them.", e.trigger.Spec.Path())
	}
	if conflict := t.conflictOf(e); conflict != (refusal{}) {
		return conflict
	}
	if name, missing := e.missingFunction(); missing {
		return refuse(reasons.FunctionNotFound, "The function %q does not exist in this namespace: create it, or point the trigger at another.", name)
	}
	for request := range t.sharedRequests(e) {
		if t.isLost(e, request) && t.hosts.ownersOf(request.Host) == nil {
			// An example could reveal the other namespace's route.
			return refuse(reasons.RouteOverlap, "Some of the requests that match %s%s go to a trigger in another namespace, which takes precedence: choose a path that starts with /%s/, or a host that is listed for this namespace.",
				e.trigger.Spec.Host, e.trigger.Spec.Path(), e.set.name)
		}
	}
	return refusal{}
}

// conflictOf refuses a trigger that loses even its most ordinary requests, or that would expose another namespace's host.
func (t *Table) conflictOf(e *entry) refusal {
	spec := e.trigger.Spec
	hosts := []string{spec.Host}
	if spec.CreateIngress {
		hosts = append(hosts, fission.IngressOf(e.trigger).Spec.Rules[0].Host)
	}
	for _, host := range hosts {
		if owners := t.hosts.ownersOf(host); owners != nil && !slices.Contains(owners, e.set) {
			return refuse(reasons.RouteConflict, "The host %q is listed for another namespace: choose another host.", host)
		}
	}
	lost := 0
	for _, r := range e.compiled {
		for request := range requestsOfBoth(r, r) {
			if !t.isLost(e, request) {
				return refusal{}
			}
			lost++
		}
	}
	if lost == 0 {
		return refusal{}
	}
	return refuse(reasons.RouteConflict, "A trigger in another namespace takes precedence for %s %s%s: choose another path or host. This trigger takes over if that one is removed.",
		strings.Join(methodsOf(spec), ","), spec.Host, spec.Path())
}

func (t *Table) winnerOf(r Request) *route {
	return winner(t.index.find(r.Method, r.Host, r.Path).matches, t.hosts.ownersOf(r.Host))
}

func (t *Table) isLost(e *entry, r Request) bool {
	best := t.winnerOf(r)
	return best != nil && best.set != e.set
}

// Handover is a request that goes to another trigger than under the rule that the most specific trigger of any namespace wins.
type Handover struct {
	Request
	// To is nil if no trigger gets the request.
	From, To *fission.HTTPTrigger
}

// Handovers has one example for each pair of triggers between which requests move. Earlier releases had that rule.
func (t *Table) Handovers() []Handover {
	t.mu.Lock()
	defer t.mu.Unlock()
	var handovers []Handover
	seen := map[[2]*fission.HTTPTrigger]bool{}
	note := func(request Request) {
		before := mostSpecific(t.index.find(request.Method, request.Host, request.Path).matches, func(r *route) bool {
			_, missing := r.set.byName[r.trigger.Name].missingFunction()
			return !missing || r.rank == rankStatic
		})
		now := cmp.Or(t.winnerOf(request), &route{})
		if before == nil || before.set == now.set || before.rank == rankStatic {
			return
		}
		if pair := [...]*fission.HTTPTrigger{before.trigger, now.trigger}; !seen[pair] {
			seen[pair], handovers = true, append(handovers, Handover{request, before.trigger, now.trigger})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.sets)) {
		for _, e := range t.sets[name].byAge {
			for request := range t.sharedRequests(e) {
				note(request)
			}
			for request := range t.requestsOnListedHosts(e) {
				note(request)
			}
		}
	}
	return handovers
}

// Load makes the table that a router would have.
func Load(rules Rules, namespaces map[string]Namespace, triggers []*fission.HTTPTrigger, functions []*fission.Function) *Table {
	table, now := NewTable(rules, func(string) {}), time.Now()
	table.now = func() time.Time { return now }
	for _, function := range functions {
		table.SetFunction(function.Namespace, function.Name, function.UID)
	}
	for _, trigger := range triggers {
		table.SetTrigger(trigger)
	}
	for name, namespace := range namespaces {
		table.SetNamespace(name, namespace)
	}
	return table
}
