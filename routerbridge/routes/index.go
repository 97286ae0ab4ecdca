package routes

import (
	"iter"
	"regexp"
	"slices"
	"strings"
)

// index is a tree of path segments for each host. A lookup visits only the nodes along its own path,
// so other namespaces' routes do not slow it down.
type index struct {
	root node
}

type node struct {
	children map[step]*node
	// longestPrefix is an upper bound on the length of the text in this node's startsWith steps.
	longestPrefix int
	hasPrefixes   bool
	groups        []*routeGroup
}

// routeGroup holds the routes that match exactly the same requests, in the order of compareSeniority.
type routeGroup struct {
	method      string
	open        bool
	check       *regexp.Regexp
	hostPattern *regexp.Regexp
	routes      []*route
}

func (c *routeGroup) admits(r *route, method string) bool {
	return c.method == method && c.open == r.open && sameRegexp(c.check, r.check) && sameRegexp(c.hostPattern, r.hostPattern)
}

func sameRegexp(a, b *regexp.Regexp) bool {
	return a == b || (a != nil && b != nil && a.String() == b.String())
}

func stepsOf(r *route) []step { return append([]step{{equals, r.host}}, r.steps...) }

func (x *index) add(r *route) {
	at := &x.root
	for _, next := range stepsOf(r) {
		at = at.child(next)
	}
	for _, method := range r.methods {
		i := slices.IndexFunc(at.groups, func(c *routeGroup) bool { return c.admits(r, method) })
		if i < 0 {
			i = len(at.groups)
			at.groups = append(at.groups, &routeGroup{method: method, open: r.open, check: r.check, hostPattern: r.hostPattern})
		}
		c := at.groups[i]
		place, _ := slices.BinarySearchFunc(c.routes, r, compareSeniority)
		c.routes = slices.Insert(c.routes, place, r)
	}
}

func (n *node) child(next step) *node {
	if n.children[next] == nil {
		if n.children == nil {
			n.children = map[step]*node{}
		}
		n.children[next] = &node{}
		if next.kind == startsWith {
			n.hasPrefixes, n.longestPrefix = true, max(n.longestPrefix, len(next.text))
		}
	}
	return n.children[next]
}

func (x *index) remove(r *route) { x.root.remove(r, stepsOf(r)) }

func (n *node) remove(r *route, steps []step) {
	if len(steps) == 0 {
		n.groups = slices.DeleteFunc(n.groups, func(c *routeGroup) bool {
			if i := slices.Index(c.routes, r); i >= 0 {
				c.routes = slices.Delete(c.routes, i, i+1)
			}
			return len(c.routes) == 0
		})
		return
	}
	if child := n.children[steps[0]]; child != nil {
		child.remove(r, steps[1:])
		if len(child.children) == 0 && len(child.groups) == 0 {
			delete(n.children, steps[0])
		}
	}
}

// search is one lookup and its result.
type search struct {
	method, host, path string
	matches            []*routeGroup
	// otherMethod is true if a managed route would have matched but for the method.
	otherMethod bool
}

func (x *index) find(method, host, path string) search {
	s := search{method: method, host: host, path: path}
	s.visit(x.root.children[step{equals, ""}], path)
	if host != "" {
		s.visit(x.root.children[step{equals, host}], path)
	}
	if name, _, hasPort := strings.Cut(host, ":"); hasPort && name != "" {
		s.visit(x.root.children[step{equals, name}], path)
	}
	return s
}

func (s *search) visit(n *node, rest string) {
	if n == nil {
		return
	}
	for _, c := range n.groups {
		s.consider(c, rest)
	}
	if rest == "" || len(n.children) == 0 {
		return
	}
	segment, rest := cutSegment(rest)
	for child := range n.childrenFor(segment) {
		s.visit(child, rest)
	}
}

// childrenFor yields the children whose step matches a segment of a path.
func (n *node) childrenFor(segment string) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		try := func(next step) bool { return n.children[next] == nil || yield(n.children[next]) }
		more := try(step{equals, segment}) && (segment == "" || try(step{kind: notEmpty}))
		for length := 0; more && n.hasPrefixes && length <= min(n.longestPrefix, len(segment)); length++ {
			more = try(step{startsWith, segment[:length]})
		}
	}
}

func (s *search) consider(c *routeGroup, rest string) {
	switch {
	case !c.open && rest != "":
	case c.check == nil && c.open && rest == "":
	case c.check != nil && !c.check.MatchString(s.path):
	case c.hostPattern != nil && !c.hostPattern.MatchString(s.host):
	case c.method != s.method:
		s.otherMethod = s.otherMethod || c.routes[len(c.routes)-1].rank != rankStatic
	default:
		s.matches = append(s.matches, c)
	}
}
