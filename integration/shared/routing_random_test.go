package shared

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

var routingSeed = flag.Uint64("routing-seed", 1, "seed of the random triggers and requests that are compared with stock Fission")

var (
	routingMethods = []string{"GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH"}
	routingWords   = []string{"a", "b", "12", "x.json", "A", "a%2Fb", "a%20b", "%61", "%25", "caf%C3%A9", "é", "a+b", "a;b=c", "a:b@c", "[d]", "~", "%3F", "%23"}
	// routingTemplates maps a segment of a trigger's path to segments that match it.
	routingTemplates = []struct {
		pattern string
		matches []string
	}{
		{"a", []string{"a", "%61"}}, {"café", []string{"caf%C3%A9", "café"}}, {"a b", []string{"a%20b"}}, {"x.json", []string{"x.json"}},
		{"{name#}", routingWords}, {"{user-id#}", routingWords}, {"{id#:[0-9]+}", []string{"12", "0"}},
		{"{file#}.{kind#:(?:json|xml)}", []string{"x.json", "a.b.xml"}}, {"{rest#:.*}", []string{"a", "a/b/12", "a%2Fb/"}},
	}
	routingParameters = []string{"a=1", "a=2", "b=", "c", "", "d=%20+", "e=%zz", "f=1;g=2", "h=/../?", "é=%C3%A9"}
	routingHeaders    = []string{
		"X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.2, 192.0.2.3", "X-Forwarded-Host: shop.example.com", "X-Forwarded-Proto: https",
		"Forwarded: for=192.0.2.1", "X-Real-Ip: 192.0.2.1", "User-Agent: test", "Accept-Encoding: gzip", "Cookie: a=b", "cookie: c=d", "X-Empty:",
		"Authorization: Bearer none", "Proxy-Authorization: Basic eDp5", "Connection: X-Hop\nX-Hop: 1", "Connection: close", "Keep-Alive: timeout=5",
		"Te: trailers", "Range: bytes=0-1", "Idempotency-Key: 1", "x_under_score: 1", "Baggage: c=d",
		"Traceparent: 00-" + routing.TraceID + "-00f067aa0ba902b7-01", "Traceparent: 00-" + routing.TraceID + "-00f067aa0ba902b7-00", "Traceparent: broken",
		"X-Fission-Function-Namespace: other", "X-Fission-Full-Url: /other", "X-Fission-Params-Name0: other", "X-Fission-Other: 1",
	}
	routingBodies = []string{"", "\nContent-Length: 0", "\nContent-Length: 5\n\nhello", "\nTransfer-Encoding: chunked\n\n2\nhe\n3\nllo\n0\n\n"}
)

func TestRoutingMatchesStockOnRandomRequests(t *testing.T) {
	lab.Parallel(t)
	const triggers, requests = 30, 600
	t.Log("-routing-seed", *routingSeed)
	dice, pair := routingDice{rand.New(rand.NewPCG(*routingSeed, 0))}, routing.NewPair(t, lab.Echo)
	routes := []routingRoute{{root: "/fission-function" + pair.Base, open: true, spec: fv1.HTTPTriggerSpec{Methods: routingMethods}}}
	for i := range triggers {
		// Each has a root of its own, because stock Fission resolves overlaps at random.
		route := dice.route(fmt.Sprintf("%s/%02d", pair.Base, i))
		pair.Trigger(t, route.spec)
		routes = append(routes, route)
	}
	pair.WaitServed(t, "")

	statuses := map[int]int{}
	for range requests {
		route := routingPick(dice, routes)
		request := dice.request(route)
		stock := pair.Compare(t, request)
		require.False(t, t.Failed(), "the trigger was %s", route)
		statuses[stock.Status]++
	}
	t.Log("requests by status:", statuses)
	assert.Greater(t, statuses[http.StatusOK], requests/4)
	for _, status := range []int{http.StatusMovedPermanently, http.StatusNotFound, http.StatusMethodNotAllowed} {
		assert.Positive(t, statuses[status], "no request got %d", status)
	}
}

// routingRoute is a trigger, with what it takes to make requests that match it.
type routingRoute struct {
	spec fv1.HTTPTriggerSpec
	root string
	// segments holds the choices for each segment after the root, and open says that more may follow.
	segments [][]string
	open     bool
}

func (r routingRoute) String() string {
	if r.spec.Prefix != nil {
		return fmt.Sprintf("%v on %q with the prefix %s, kept: %t", r.spec.Methods, r.spec.Host, *r.spec.Prefix, r.spec.KeepPrefix)
	}
	return fmt.Sprintf("%v on %q at %s", r.spec.Methods, r.spec.Host, r.spec.RelativeURL)
}

type routingDice struct{ *rand.Rand }

func routingPick[T any](dice routingDice, choices []T) T { return choices[dice.IntN(len(choices))] }

func (d routingDice) oneIn(n int) bool { return d.IntN(n) == 0 }

// some picks up to a number of choices, which may repeat.
func (d routingDice) some(most int, choices []string) []string {
	var picked []string
	for range d.IntN(most + 1) {
		picked = append(picked, routingPick(d, choices))
	}
	return picked
}

func (d routingDice) route(root string) routingRoute {
	route, path := routingRoute{root: root, open: d.oneIn(2)}, root
	for i := range d.IntN(3) {
		template := routingPick(d, routingTemplates)
		path += "/" + strings.ReplaceAll(template.pattern, "#", fmt.Sprint(i))
		route.segments = append(route.segments, template.matches)
		if strings.Contains(template.pattern, ".*") {
			route.open = false // As a prefix it would make two routes that overlap.
		}
	}
	if d.oneIn(3) {
		path, route.segments = path+"/", append(route.segments, []string{""})
	}
	if route.open {
		route.spec.Prefix, route.spec.KeepPrefix = &path, d.oneIn(2)
	} else {
		route.spec.RelativeURL = path
	}
	route.spec.Methods = append(d.some(3, routingMethods), routingPick(d, routingMethods))
	if d.oneIn(4) {
		route.spec.Host = "NS.example.com"
	}
	return route
}

// request mostly matches the route, and otherwise just misses it.
func (d routingDice) request(route routingRoute) string {
	method, target, host := routingPick(d, route.spec.Methods), route.root, route.spec.Host
	if d.oneIn(8) {
		method = routingPick(d, routingMethods)
	}
	for _, choices := range route.segments {
		if d.oneIn(10) {
			choices = routingWords
		}
		target += "/" + routingPick(d, choices)
	}
	if route.open || d.oneIn(10) {
		for _, word := range d.some(2, routingWords) {
			target = strings.TrimSuffix(target, "/") + "/" + word
		}
	}
	if d.oneIn(6) {
		target += routingPick(d, []string{"/", "x", "//a", "/.", "/a/../b", "/%2e%2e/a", "%2F", "%zz"})
	}
	if d.oneIn(2) {
		target += "?" + strings.Join(d.some(3, routingParameters), "&")
	}
	if host == "" || d.oneIn(4) {
		host = routingPick(d, []string{"router.test", "NS.example.com:8080", "192.0.2.1:80", "[2001:db8::1]"})
	}
	lines := append([]string{method + " " + target, "Host: " + host}, d.some(4, routingHeaders)...)
	return strings.Join(lines, "\n") + routingPick(d, routingBodies)
}
