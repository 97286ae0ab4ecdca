package routes

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"nswatcher/internal/fission"
)

func TestWhichStaticRequestsAreLeftToFissionsRouter(t *testing.T) {
	table := newTable(defaultRules(), "a")
	weights := func(weights map[string]int) fission.FunctionReference {
		return fission.FunctionReference{Type: fission.ByWeights, Weights: weights}
	}
	for name, s := range map[string]spec{
		"prefix":   {Prefix: "/p"},
		"exact":    {RelativeURL: "/p/exact"},
		"orphan":   {RelativeURL: "/p/orphan", Function: weights(map[string]int{"fn": 1, "missing": 1})},
		"negative": {RelativeURL: "/negative", Function: weights(map[string]int{"fn": -1})},
		"template": {RelativeURL: "/hosted", Host: "{shop}.example.com"},
		"all":      {Prefix: "/", Host: "all"},
	} {
		table.SetTrigger(newTrigger("static", name, 1, s))
	}
	const fissionsFunction, fissionsAnswer = "a function, through Fission's router", "no function"
	for _, c := range []struct{ host, path, want string }{
		{"h", "/p/x", "prefix"}, {"h", "/p/exact", "exact"}, {"h", "/p/orphan", "prefix"}, {"all", "/x", "all"}, {"h", "/fission-function/static/fn/x", "fn"},
		{"h", "/negative", fissionsFunction}, {"a.example.com", "/hosted", fissionsFunction},
		{"all", HealthPath, fissionsFunction}, {"all", "/fission-function/static/fn", fissionsFunction},
		{"h", "/x", fissionsAnswer}, {"h", "/p//x", fissionsAnswer}, {"h", HealthPath, fissionsAnswer},
		{"h", "/fission-function/static/missing", fissionsAnswer}, {"h", "/fission-function/a/fn", fissionsAnswer},
	} {
		to, reachesFunction := table.MatchStatic(http.MethodGet, c.host, c.path)
		got := to.Function
		switch {
		case to.route != nil:
			got = to.route.trigger.Name
		case to.Namespace == "" && reachesFunction:
			got = fissionsFunction
		case to.Namespace == "":
			got = fissionsAnswer
		}
		assert.Equal(t, c.want, got, c.host+c.path)
	}
}
