package routes

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
)

func TestInsideANamespaceEachLoserTakesOverInOrderOfPrecedence(t *testing.T) {
	ladder := []*fission.HTTPTrigger{
		newTrigger("a", "exact-host", 8, spec{RelativeURL: "/a/b/c", Host: "router"}),
		newTrigger("a", "exact-old", 6, spec{RelativeURL: "/a/b/c"}),
		newTrigger("a", "exact-a", 7, spec{RelativeURL: "/a/b/c"}),
		newTrigger("a", "exact-b", 7, spec{RelativeURL: "/a/b/c"}),
		newTrigger("a", "template", 5, spec{RelativeURL: "/a/{x}/c"}),
		newTrigger("a", "long", 4, spec{Prefix: "/a/b"}),
		newTrigger("a", "short-host", 3, spec{Prefix: "/a/", Host: "router"}),
		newTrigger("a", "short", 2, spec{Prefix: "/a"}),
		newTrigger("a", "root-host", 1, spec{Prefix: "/", Host: "router"}),
	}
	table := newTable(defaultRules(), "a")
	for _, trigger := range slices.Backward(ladder) {
		table.SetTrigger(trigger)
	}
	table.SetTrigger(newTrigger("static", "t", 9, spec{Prefix: "/a"}))
	assert.Empty(t, table.get("/a/b/c"))
	table.DeleteTrigger("static", "t")
	for _, winner := range ladder {
		assert.Same(t, winner, table.Match(http.MethodGet, "router", "/a/b/c").route.trigger)
		table.DeleteTrigger("a", winner.Name)
	}
	assert.Empty(t, table.index.root.children, "the index keeps nothing of deleted triggers")
}

func TestConflictsAreSaidWithoutNamingTheWinner(t *testing.T) {
	for name, c := range map[string]struct {
		winnerIn      string
		winner, loser spec
		reason        string
	}{
		"same path":               {"secret", spec{RelativeURL: "/a"}, spec{RelativeURL: "/a"}, reasons.RouteConflict},
		"one shared method":       {"secret", spec{RelativeURL: "/a"}, spec{RelativeURL: "/a", Methods: []string{"GET", "PUT"}}, reasons.RouteOverlap},
		"renamed variable":        {"secret", spec{RelativeURL: "/a/{x}"}, spec{RelativeURL: "/a/{y}"}, reasons.RouteConflict},
		"narrower template":       {"secret", spec{RelativeURL: "/a/{x}"}, spec{RelativeURL: "/a/{y:[0-9]{3}}"}, reasons.RouteConflict},
		"same prefix":             {"secret", spec{Prefix: "/a"}, spec{Prefix: "/a/"}, reasons.RouteConflict},
		"all but the bare prefix": {"secret", spec{Prefix: "/a/"}, spec{Prefix: "/a"}, reasons.RouteOverlap},
		"below a static one":      {"static", spec{Prefix: "/a"}, spec{RelativeURL: "/a/b", Host: "h"}, reasons.RouteConflict},
		"another method":          {"secret", spec{RelativeURL: "/a"}, spec{RelativeURL: "/a", Method: "PUT"}, ""},
		"another host":            {"secret", spec{RelativeURL: "/a", Host: "g"}, spec{RelativeURL: "/a", Host: "h"}, ""},
		"a hole in a prefix":      {"secret", spec{RelativeURL: "/a/b"}, spec{Prefix: "/a"}, reasons.RouteOverlap},
		"its own namespace":       {"b", spec{RelativeURL: "/a"}, spec{RelativeURL: "/a"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			table := newTable(defaultRules(), "secret", "b")
			table.SetTrigger(newTrigger(c.winnerIn, "secret", 1, c.winner))
			table.SetTrigger(newTrigger("b", "loser", 2, c.loser))
			verdict := table.Verdicts("b")[0]
			assert.Equal(t, c.reason, verdict.Reason)
			assert.Equal(t, c.reason == reasons.RouteConflict, verdict.IsRefusal())
			assert.NotContains(t, verdict.Message, "secret")

			table.DeleteTrigger(c.winnerIn, "secret")
			assert.Empty(t, table.Verdicts("b")[0].Reason)
		})
	}
}

func TestBadTriggersAreHiddenAndHurtNoOther(t *testing.T) {
	for reason, specs := range map[string][]spec{
		reasons.InvalidRoute: {
			{RelativeURL: "/a/{x"}, {RelativeURL: "/a/x}"}, {RelativeURL: "/a/{x:[}"}, {RelativeURL: "/a/{}"}, {RelativeURL: "a"}, {},
			{RelativeURL: "/a/{x:(b|c)}"}, {Prefix: "/a/{x:(?P<n>b)}"}, {RelativeURL: "/a", Host: "{x}.example.com"},
			{RelativeURL: "/a", Methods: []string{}}, {RelativeURL: "/" + strings.Repeat("a", maxPathBytes)},
			{RelativeURL: "/a", Function: fission.FunctionReference{Type: fission.ByWeights}},
			{RelativeURL: "/a", Function: fission.FunctionReference{Type: "label"}},
		},
		reasons.RouteTooBroad: {{Prefix: "/"}, {RelativeURL: "/{x:.*}"}, {Prefix: "/{x}"}},
		reasons.ReservedPath: {
			{RelativeURL: "/router-healthz"}, {Prefix: "/_version"}, {RelativeURL: "/auth/login", Host: "h"},
			{Prefix: "/fission-function"}, {RelativeURL: "/fission-function/static/fn"},
		},
	} {
		for _, s := range specs {
			table := newTable(defaultRules(), "a")
			table.SetTrigger(newTrigger("a", "good", 2, spec{RelativeURL: "/good"}))
			table.SetTrigger(newTrigger("a", "bad", 1, s))
			assert.Equal(t, map[string]string{"good": "", "bad": reason}, table.reasons("a"), "%+v", s)
			assert.Equal(t, []string{"good"}, table.shown("a"), "%+v", s)
			assert.Equal(t, "a", table.get("/good"))
		}
	}
}

func TestFissionsOwnPathsStayWithTheFissionContainer(t *testing.T) {
	table := newTable(defaultRules(), "a")
	table.SetTrigger(newTrigger("a", "all", 1, spec{Prefix: "/", Host: "router"}))
	for _, path := range []string{"/router-healthz", "/_version", "/auth/login", "/fission-function/static/fn", "/fission-function/a/none", "//x", "/x/../y", "*"} {
		assert.Empty(t, table.get(path), path)
	}
	for _, path := range []string{"/", "/x/", "/fission-function/a/fn", "/fission-function/a/fn/below"} {
		assert.Equal(t, "a", table.get(path), path)
	}

	table.SetTrigger(newTrigger("a", "all", 1, spec{RelativeURL: "/", Method: "POST"}))
	assert.Equal(t, Target{}, table.Match(http.MethodGet, "router", "/"), "Fission's GET / is a health check")
	assert.True(t, table.Match(http.MethodPut, "router", "/").WrongMethod)
}

func TestAManagedDefaultNamespaceIsLeftOutOfFunctionPaths(t *testing.T) {
	table := newTable(defaultRules(), "default")
	assert.Equal(t, "default", table.get("/fission-function/fn/below"))
	assert.Empty(t, table.get("/fission-function/default/fn"))
}

func TestATriggerKeepsItsRouteWhileItsFunctionIsMissing(t *testing.T) {
	table := newTable(defaultRules(), "a", "b")
	weighted := fission.FunctionReference{Type: fission.ByWeights, Weights: map[string]int{"fn": 50, "late": 50}}
	table.SetTrigger(newTrigger("a", "t", 1, spec{RelativeURL: "/x", Function: weighted}))
	table.SetTrigger(newTrigger("b", "t", 2, spec{RelativeURL: "/x"}))
	assert.Equal(t, reasons.FunctionNotFound, table.reasons("a")["t"])
	assert.Equal(t, "a", table.get("/x"))

	table.SetFunction("a", "late", "2")
	assert.Empty(t, table.reasons("a")["t"])
	assert.Equal(t, "a", table.get("/x"))
}

func TestATriggerThatLosesItsRouteGetsNoIngress(t *testing.T) {
	table := newTable(defaultRules(), "a", "b")
	table.SetNamespace("a", Namespace{State: Managed, Annotations: map[string]string{HostsAnnotation: "a.example.com"}})
	table.SetTrigger(newTrigger("a", "t", 1, spec{RelativeURL: "/x/y"}))
	for name, c := range map[string]struct {
		spec       spec
		hasIngress bool
	}{
		"conflict":    {spec{RelativeURL: "/x/y"}, false},
		"listed-host": {spec{RelativeURL: "/b", Ingress: fission.IngressConfig{Host: "a.example.com", Path: "/b"}}, false},
		"overlap":     {spec{Prefix: "/x"}, true},
	} {
		c.spec.CreateIngress = true
		table.SetTrigger(newTrigger("b", name, 2, c.spec))
		assert.Equal(t, c.hasIngress, table.IngressOwner(name) != nil, name)
	}
	table.DeleteTrigger("a", "t")
	assert.NotNil(t, table.IngressOwner("conflict"))
}

func TestAnIngressNameHasOneOwner(t *testing.T) {
	var changed []string
	table := newTable(defaultRules(), "a", "b")
	table.changed = func(namespace string) { changed = append(changed, namespace) }
	table.SetTrigger(newTrigger("a", "web", 1, spec{RelativeURL: "/a", CreateIngress: true}))
	table.SetTrigger(newTrigger("b", "web", 2, spec{RelativeURL: "/b", CreateIngress: true}))
	assert.Equal(t, reasons.IngressNameTaken, table.reasons("b")["web"])
	assert.Empty(t, table.shown("b"))

	table.SetNamespace("a", Namespace{State: Withdrawn})
	assert.Empty(t, table.get("/a"), "routes go at once")
	assert.Equal(t, "a", table.IngressOwner("web").Namespace, "the Ingress stays for the grace period")
	assert.Empty(t, table.shown("b"))

	changed = nil
	table.SetNamespace("a", Namespace{})
	assert.Equal(t, "b", table.get("/b"))
	assert.Contains(t, changed, "b")

	table.SetTrigger(newTrigger("static", "web", 3, spec{RelativeURL: "/s", CreateIngress: true}))
	assert.Equal(t, reasons.IngressNameTaken, table.reasons("b")["web"])

	table.DeleteTrigger("static", "web")
	assert.Equal(t, "b", table.IngressOwner("web").Namespace)
	table.SetTrigger(newTrigger("b", "web", 2, spec{RelativeURL: "/{", CreateIngress: true}))
	assert.Nil(t, table.IngressOwner("web"))
}

func TestOnlyTheOldestTriggersFitTheLimit(t *testing.T) {
	rules := defaultRules()
	rules.Routes.MaxTriggers = 2
	table := newTable(rules, "a")
	table.SetTrigger(newTrigger("a", "third", 3, spec{RelativeURL: "/3"}))
	table.SetTrigger(newTrigger("a", "second", 2, spec{RelativeURL: "/2"}))
	table.SetTrigger(newTrigger("a", "first", 1, spec{RelativeURL: "/1"}))
	assert.Equal(t, map[string]string{"first": "", "second": "", "third": reasons.TooManyTriggers}, table.reasons("a"))
	assert.Empty(t, table.get("/3"))

	table.DeleteTrigger("a", "first")
	assert.Equal(t, "a", table.get("/3"))
}

func TestConfinement(t *testing.T) {
	rules := defaultRules()
	rules.Routes.Confine = true
	ingress := func(host, path string) spec {
		return spec{RelativeURL: "/a/x", CreateIngress: true, Ingress: fission.IngressConfig{Host: host, Path: path}}
	}
	reasonFor := func(rules Rules, annotations map[string]string, s spec) string {
		function := &fission.Function{}
		function.Namespace, function.Name = "a", "fn"
		return Load(rules, map[string]Namespace{"a": {State: Managed, Annotations: annotations}}, []*fission.HTTPTrigger{newTrigger("a", "t", 1, s)}, []*fission.Function{function}).Verdicts("a")[0].Reason
	}
	hosts := map[string]string{HostsAnnotation: "a.example.com, *.a.example.org"}

	for _, s := range []spec{
		{RelativeURL: "/a"}, {RelativeURL: "/a/{x:.*}"}, {Prefix: "/a"}, {Prefix: "/", Host: "a.example.com"},
		{RelativeURL: "/b", Host: "www.a.example.org"}, ingress("*", "/a/x"), ingress("a.example.com", "/"), ingress("", ""),
	} {
		assert.Empty(t, reasonFor(rules, hosts, s), "%+v", s)
	}
	for _, s := range []spec{
		{RelativeURL: "/ab"}, {RelativeURL: "/a{x}"}, {RelativeURL: "/{x}/a"}, {RelativeURL: "/a/x", Prefix: "/b"},
		{RelativeURL: "/a/x", Host: "b.example.com"}, {RelativeURL: "/x", Host: "nota.example.org"},
		ingress("*", "/"), ingress("*", "/a/|/b"), ingress("b.example.com", "/a/x"), ingress("*.example.com", "/a/x"),
	} {
		assert.Equal(t, reasons.RouteOutsideConfinement, reasonFor(rules, hosts, s), "%+v", s)
	}

	outside := spec{RelativeURL: "/b"}
	assert.Empty(t, reasonFor(rules, map[string]string{ConfineAnnotation: "false"}, outside))
	assert.Empty(t, reasonFor(defaultRules(), nil, outside))
	assert.Equal(t, reasons.RouteOutsideConfinement, reasonFor(defaultRules(), map[string]string{ConfineAnnotation: "true"}, outside))
}

func TestALabelTakesNoFunctionPathFromAStaticNamespace(t *testing.T) {
	table := newTable(defaultRules(), "a", "b", "c")
	table.SetNamespace("default", Namespace{State: Static})
	table.SetFunction("default", "a", "1")
	table.SetTrigger(newTrigger("static", "t", 1, spec{Prefix: "/fission-function/b"}))
	assert.Empty(t, table.get("/fission-function/a/fn"))
	assert.Empty(t, table.get("/fission-function/b/fn"))
	assert.Equal(t, "c", table.get("/fission-function/c/fn"))
}
