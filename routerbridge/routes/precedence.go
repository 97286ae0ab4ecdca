package routes

import (
	"cmp"
	"slices"
	"strings"
)

// compareSeniority puts static routes first, and then the one that its trigger has had longest.
func compareSeniority(a, b *route) int {
	return cmp.Or(cmp.Compare(min(a.rank, rankExact), min(b.rank, rankExact)), cmp.Compare(a.since, b.since), compareRoutes(a, b))
}

// winner picks among the routes that match a request, and returns nil if there is none.
// If owners is not nil, only those managed namespaces may have the request.
func winner(matches []*routeGroup, owners []*triggerSet) *route {
	var senior, seniorNotVariable *route
	anyLiteral := false
	for _, group := range matches {
		i := slices.IndexFunc(group.routes, func(r *route) bool { return owners == nil || r.rank == rankStatic || slices.Contains(owners, r.set) })
		if i < 0 {
			continue
		}
		r := group.routes[i]
		if r.rank == rankStatic {
			return r
		}
		senior = first(senior, r, compareSeniority)
		// The prefix "/" has no first segment, and so neither a literal nor a variable one.
		if len(r.steps) == 0 || r.steps[0].kind == equals {
			seniorNotVariable, anyLiteral = first(seniorNotVariable, r, compareSeniority), anyLiteral || len(r.steps) > 0
		}
	}
	if anyLiteral {
		senior = seniorNotVariable
	}
	if senior == nil {
		return nil
	}
	return mostSpecific(matches, func(r *route) bool { return r.set == senior.set })
}

func mostSpecific(matches []*routeGroup, eligible func(*route) bool) (best *route) {
	for _, group := range matches {
		for _, r := range group.routes {
			if eligible(r) {
				best = first(best, r, compareRoutes)
			}
		}
	}
	return best
}

// first returns whichever route the order puts first. best may be nil.
func first(best, next *route, order func(a, b *route) int) *route {
	if best == nil || order(next, best) < 0 {
		return next
	}
	return best
}

// hostListings maps each name in a HostsAnnotation, such as shop.example.com or *.example.com, to the namespaces that list it.
type hostListings map[string][]*triggerSet

func (h hostListings) add(set *triggerSet) {
	if set.state != Managed {
		return
	}
	for host := range set.limits.listed() {
		h[host] = append(h[host], set)
	}
}

func (h hostListings) remove(set *triggerSet) {
	for host := range set.limits.listed() {
		if h[host] = slices.DeleteFunc(h[host], func(other *triggerSet) bool { return other == set }); len(h[host]) == 0 {
			delete(h, host)
		}
	}
}

// ownersOf returns the namespaces with the narrowest listing that covers a request's host, or nil.
func (h hostListings) ownersOf(host string) []*triggerSet {
	if len(h) == 0 {
		return nil
	}
	name := hostName(host)
	owners := h[name]
	for found := true; owners == nil && found; owners = h["*."+name] {
		_, name, found = strings.Cut(name, ".")
	}
	return owners
}

// hostName spells all the forms of one host in the same way.
func hostName(host string) string {
	name, _, _ := strings.Cut(host, ":")
	return strings.ToLower(strings.TrimSuffix(strings.TrimSpace(name), "."))
}
