package routes

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
)

func TestEachLoserTakesOverInOrderOfPrecedence(t *testing.T) {
	ladder := []*fission.HTTPTrigger{
		newTrigger("static", "t", 9, spec{Prefix: "/a"}),
		newTrigger("exact-host", "t", 8, spec{RelativeURL: "/a/b/c", Host: "router"}),
		newTrigger("exact-old", "t", 6, spec{RelativeURL: "/a/b/c"}),
		newTrigger("exact-a", "t", 7, spec{RelativeURL: "/a/b/c"}),
		newTrigger("exact-b", "t", 7, spec{RelativeURL: "/a/b/c"}),
		newTrigger("template", "t", 5, spec{RelativeURL: "/a/{x}/c"}),
		newTrigger("long", "t", 4, spec{Prefix: "/a/b"}),
		newTrigger("short-host", "t", 3, spec{Prefix: "/a/", Host: "router"}),
		newTrigger("short", "t", 2, spec{Prefix: "/a"}),
		newTrigger("root-host", "t", 1, spec{Prefix: "/", Host: "router"}),
	}
	table := newTable(defaultRules())
	for _, trigger := range ladder[1:] {
		table.SetNamespace(trigger.Namespace, Namespace{State: Managed})
		table.SetFunction(trigger.Namespace, "fn", "1")
		table.SetTrigger(trigger)
	}
	table.SetTrigger(ladder[0])
	for _, winner := range ladder {
		assert.Equal(t, strings.TrimPrefix(winner.Namespace, "static"), table.get("/a/b/c"))
		table.DeleteTrigger(winner.Namespace, "t")
	}
	assert.Empty(t, table.index.root.children, "the index keeps nothing of deleted triggers")
}

func TestConflictsAreSaidWithoutNamingTheWinner(t *testing.T) {
	for name, c := range map[string]struct {
		winnerIn      string
		winner, loser spec
		reason        string
	}{
		"same path":          {"secret", spec{RelativeURL: "/a"}, spec{RelativeURL: "/a"}, reasons.RouteConflict},
		"one shared method":  {"secret", spec{RelativeURL: "/a"}, spec{RelativeURL: "/a", Methods: []string{"GET", "PUT"}}, reasons.RouteConflict},
		"renamed variable":   {"secret", spec{RelativeURL: "/a/{x}"}, spec{RelativeURL: "/a/{y}"}, reasons.RouteConflict},
		"narrower template":  {"secret", spec{RelativeURL: "/a/{x}"}, spec{RelativeURL: "/a/{y:[0-9]{3}}"}, reasons.RouteConflict},
		"same prefix":        {"secret", spec{Prefix: "/a/"}, spec{Prefix: "/a"}, reasons.RouteConflict},
		"below a static one": {"static", spec{Prefix: "/a"}, spec{RelativeURL: "/a/b", Host: "h"}, reasons.RouteConflict},
		"another method":     {"secret", spec{RelativeURL: "/a"}, spec{RelativeURL: "/a", Method: "PUT"}, ""},
		"another host":       {"secret", spec{RelativeURL: "/a", Host: "g"}, spec{RelativeURL: "/a", Host: "h"}, ""},
		"a hole in a prefix": {"secret", spec{RelativeURL: "/a/b"}, spec{Prefix: "/a"}, ""},
		"its own namespace":  {"b", spec{RelativeURL: "/a"}, spec{RelativeURL: "/a"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			table := newTable(defaultRules(), "secret", "b")
			table.SetTrigger(newTrigger("b", "loser", 2, c.loser))
			table.SetTrigger(newTrigger(c.winnerIn, "secret", 1, c.winner))
			verdict := table.Verdicts("b")[0]
			assert.Equal(t, c.reason, verdict.Reason)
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

func TestFissionsOwnPathsStayWithTheHost(t *testing.T) {
	table := newTable(defaultRules(), "a")
	table.SetTrigger(newTrigger("a", "all", 1, spec{Prefix: "/", Host: "router"}))
	for _, path := range []string{"/router-healthz", "/_version", "/auth/login", "/fission-function/static/fn", "/fission-function/a/none", "//x", "/x/../y", "*"} {
		assert.Empty(t, table.get(path), path)
	}
	for _, path := range []string{"/", "/x/", "/fission-function/a/fn", "/fission-function/a/fn/below"} {
		assert.Equal(t, "a", table.get(path), path)
	}

	table.SetTrigger(newTrigger("a", "all", 1, spec{RelativeURL: "/", Method: "POST"}))
	assert.Equal(t, Target{}, table.Match(http.MethodGet, "router", "/"), "the host's GET / is a health check")
	assert.True(t, table.Match(http.MethodPut, "router", "/").wrongMethod)
}

func TestAManagedDefaultNamespaceIsLeftOutOfFunctionPaths(t *testing.T) {
	table := newTable(defaultRules(), "default")
	assert.Equal(t, "default", table.get("/fission-function/fn/below"))
	assert.Empty(t, table.get("/fission-function/default/fn"))
}

func TestATriggerClaimsNothingWhileItsFunctionIsMissing(t *testing.T) {
	table := newTable(defaultRules(), "a", "b")
	weighted := fission.FunctionReference{Type: fission.ByWeights, Weights: map[string]int{"fn": 50, "late": 50}}
	table.SetTrigger(newTrigger("a", "t", 1, spec{RelativeURL: "/x", Function: weighted}))
	table.SetTrigger(newTrigger("b", "t", 2, spec{RelativeURL: "/x"}))
	assert.Equal(t, reasons.FunctionNotFound, table.reasons("a")["t"])
	assert.Equal(t, "b", table.get("/x"))

	table.SetFunction("a", "late", "2")
	snapshot, _ := table.Snapshot("a")
	to := table.Match(http.MethodGet, "", "/x")
	assert.Equal(t, "a", to.Namespace)
	assert.Equal(t, snapshot.Revision, to.revision, "held until the shard has the function too")
}

func TestAnIngressNameHasOneOwner(t *testing.T) {
	var changed []string
	table := newTable(defaultRules(), "a", "b")
	table.changed = func(namespace string) { changed = append(changed, namespace) }
	table.SetTrigger(newTrigger("b", "web", 2, spec{RelativeURL: "/b", CreateIngress: true}))
	table.SetTrigger(newTrigger("a", "web", 1, spec{RelativeURL: "/a", CreateIngress: true}))
	assert.Equal(t, reasons.IngressNameTaken, table.reasons("b")["web"])
	assert.Empty(t, table.shown("b"))

	table.SetNamespace("a", Namespace{State: Withdrawn})
	assert.Empty(t, table.get("/a"), "routes go at once")
	assert.Equal(t, []string{"web"}, table.shown("a"), "the Ingress stays for the grace period")
	assert.Empty(t, table.shown("b"))

	changed = nil
	table.SetNamespace("a", Namespace{})
	assert.Equal(t, "b", table.get("/b"))
	assert.Contains(t, changed, "b")

	table.SetTrigger(newTrigger("static", "web", 3, spec{RelativeURL: "/s", CreateIngress: true}))
	assert.Equal(t, reasons.IngressNameTaken, table.reasons("b")["web"])

	table.DeleteTrigger("static", "web")
	assert.True(t, table.WantsIngress("web"))
	table.SetTrigger(newTrigger("b", "web", 2, spec{RelativeURL: "/{", CreateIngress: true}))
	assert.False(t, table.WantsIngress("web"))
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
		return Judge(rules, map[string]Namespace{"a": {Managed, annotations}}, []*fission.HTTPTrigger{newTrigger("a", "t", 1, s)}, []*fission.Function{function})[0].Reason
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

func TestLoginPath(t *testing.T) {
	for document, want := range map[string]string{
		"auth: {enabled: false, authUriPath: /in}": "",
		"auth: {enabled: true, authUriPath: /in}":  "/in",
		"auth: {enabled: true}":                    "/auth/login",
	} {
		path, err := LoginPath([]byte(base64.StdEncoding.EncodeToString([]byte(document))))
		require.NoError(t, err)
		assert.Equal(t, want, path)
	}
	_, err := LoginPath([]byte("not base64"))
	assert.Error(t, err)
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
