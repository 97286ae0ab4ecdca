package routerbridge

import (
	"regexp"
	"slices"
	"strings"
)

// index is a tree of path segments for each host. A lookup visits only the nodes along its own path,
// and at each only the best of the routes that claim the same requests, so other namespaces cost nothing.
type index struct {
	root node
}

type node struct {
	children map[step]*node
	// longestLead bounds the texts of the children that are reached by a startsWith step.
	longestLead int
	hasLeads    bool
	contests    []*contest
}

// contest holds the routes that claim exactly the same requests, the winner first.
type contest struct {
	method      string
	open        bool
	check       *regexp.Regexp
	hostPattern *regexp.Regexp
	routes      []*route
}

func (c *contest) admits(r *route, method string) bool {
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
		i := slices.IndexFunc(at.contests, func(c *contest) bool { return c.admits(r, method) })
		if i < 0 {
			i = len(at.contests)
			at.contests = append(at.contests, &contest{method: method, open: r.open, check: r.check, hostPattern: r.hostPattern})
		}
		c := at.contests[i]
		place, _ := slices.BinarySearchFunc(c.routes, r, compareRoutes)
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
			n.hasLeads, n.longestLead = true, max(n.longestLead, len(next.text))
		}
	}
	return n.children[next]
}

func (x *index) remove(r *route) { x.root.remove(r, stepsOf(r)) }

func (n *node) remove(r *route, steps []step) {
	if len(steps) == 0 {
		n.contests = slices.DeleteFunc(n.contests, func(c *contest) bool {
			if i := slices.Index(c.routes, r); i >= 0 {
				c.routes = slices.Delete(c.routes, i, i+1)
			}
			return len(c.routes) == 0
		})
		return
	}
	if child := n.children[steps[0]]; child != nil {
		child.remove(r, steps[1:])
		if len(child.children) == 0 && len(child.contests) == 0 {
			delete(n.children, steps[0])
		}
	}
}

// search is one lookup and its result.
type search struct {
	method, host, path string

	winner *route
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
	for _, c := range n.contests {
		s.consider(c, rest)
	}
	if rest == "" || len(n.children) == 0 {
		return
	}
	segment, rest := cutSegment(rest)
	s.visit(n.children[step{equals, segment}], rest)
	if segment != "" {
		s.visit(n.children[step{kind: notEmpty}], rest)
	}
	for length := 0; n.hasLeads && length <= min(n.longestLead, len(segment)); length++ {
		s.visit(n.children[step{startsWith, segment[:length]}], rest)
	}
}

func (s *search) consider(c *contest, rest string) {
	switch {
	case !c.open && rest != "":
	case c.check == nil && c.open && rest == "":
	case c.check != nil && !c.check.MatchString(s.path):
	case c.hostPattern != nil && !c.hostPattern.MatchString(s.host):
	case c.method != s.method:
		s.otherMethod = s.otherMethod || c.routes[len(c.routes)-1].rank != rankStatic
	case s.winner == nil || compareRoutes(c.routes[0], s.winner) < 0:
		s.winner = c.routes[0]
	}
}
