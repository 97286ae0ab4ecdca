package routes

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Request is what routing reads of one.
type Request struct{ Method, Host, Path string }

// sharedRequests yields examples of the requests that both the trigger and one in another namespace match.
// It can miss an overlap that lies only between two different regular expressions.
func (t *Table) sharedRequests(e *entry) iter.Seq[Request] {
	return func(yield func(Request) bool) {
		for _, own := range e.indexed {
			visit := func(other *route) bool {
				if other.set == e.set {
					return true
				}
				for request := range requestsOfBoth(own, other) {
					if !yield(request) {
						return false
					}
				}
				return true
			}
			for host, root := range t.index.root.children {
				if (own.host == "" || host.text == "" || hostName(own.host) == hostName(host.text)) && !root.visitNear(own.steps, own.open, visit) {
					return
				}
			}
		}
	}
}

// requestsOnListedHosts yields the trigger's own requests, on each listed host that it matches.
func (t *Table) requestsOnListedHosts(e *entry) iter.Seq[Request] {
	return func(yield func(Request) bool) {
		for _, own := range e.indexed {
			for request := range requestsOfBoth(own, own) {
				for _, listed := range slices.Sorted(maps.Keys(t.hosts)) {
					request.Host = cmp.Or(own.host, strings.Replace(listed, "*", "any", 1))
					if !yield(request) {
						return
					}
				}
			}
		}
	}
}

// visitNear visits the routes that may match the same paths as the steps do, until visit returns false.
func (n *node) visitNear(steps []step, open bool, visit func(*route) bool) bool {
	for _, group := range n.groups {
		if (group.open || len(steps) == 0) && slices.ContainsFunc(group.routes, func(r *route) bool { return !visit(r) }) {
			return false
		}
	}
	if len(steps) == 0 && !open {
		return true
	}
	rest := steps[min(1, len(steps)):]
	if len(steps) > 0 && steps[0].kind == equals {
		for child := range n.childrenFor(steps[0].text) {
			if !child.visitNear(rest, open, visit) {
				return false
			}
		}
		return true
	}
	for _, child := range n.children {
		if !child.visitNear(rest, open, visit) {
			return false
		}
	}
	return true
}

// requestsOfBoth yields some requests that both routes match, with a range of depths below a prefix.
func requestsOfBoth(a, b *route) iter.Seq[Request] {
	return func(yield func(Request) bool) {
		for path := range samplesOfBoth(a.pattern, b.pattern) {
			if !isClean(path) || !a.matches(path) || !b.matches(path) {
				continue
			}
			for _, method := range a.methods {
				if slices.Contains(b.methods, method) && !yield(Request{method, cmp.Or(a.host, b.host), path}) {
					return
				}
			}
		}
	}
}

// samplesOfBoth lays each pattern's sample over the other's, where that has only filler, and yields every start of the results.
func samplesOfBoth(a, b *pattern) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, pair := range [][2]*pattern{{a, b}, {b, a}} {
			top, below := strings.Split(pair[0].sample, "/"), strings.Split(pair[1].sample, "/")
			path := ""
			for i := 1; i < max(len(top), len(below)); i++ {
				segments := top
				isLiteralBelow := i <= len(pair[1].steps) && pair[1].steps[i-1].kind == equals
				if i >= len(top) || i < len(below) && (top[i] == filler || isLiteralBelow) {
					segments = below
				}
				if !yield(path+"/") || !yield(path+"/"+segments[i]) {
					return
				}
				path += "/" + segments[i]
			}
		}
	}
}
