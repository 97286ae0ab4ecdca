package routes

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
)

func TestANewcomerTakesNoRequestOfAnotherNamespace(t *testing.T) {
	for name, c := range map[string]struct {
		older, newer    spec
		host, path      string
		listedForB      string
		functionIsGone  bool
		want, reasonOfB string
	}{
		"a variable":            {older: spec{Prefix: "/shop"}, newer: spec{RelativeURL: "/{user}/{repo}"}, path: "/shop/cart", want: "a", reasonOfB: reasons.RouteOverlap},
		"a path on its host":    {older: spec{Prefix: "/", Host: "shop.example.com"}, newer: spec{RelativeURL: "/login"}, host: "shop.example.com", path: "/login", want: "a", reasonOfB: reasons.RouteOverlap},
		"a host on its path":    {older: spec{RelativeURL: "/orders"}, newer: spec{RelativeURL: "/orders", Host: "api.example.com"}, host: "api.example.com", path: "/orders", want: "a", reasonOfB: reasons.RouteConflict},
		"unless that is listed": {older: spec{RelativeURL: "/orders"}, newer: spec{RelativeURL: "/orders", Host: "api.example.com"}, host: "api.example.com", path: "/orders", listedForB: "api.example.com", want: "b"},
		"a missing function":    {older: spec{RelativeURL: "/api/pay"}, newer: spec{Prefix: "/api"}, path: "/api/pay", functionIsGone: true, want: "a", reasonOfB: reasons.RouteOverlap},
	} {
		table := newTable(defaultRules(), "a", "b")
		table.SetNamespace("b", Namespace{State: Managed, Annotations: map[string]string{HostsAnnotation: c.listedForB}})
		older, newer := newTrigger("a", "t", 1, c.older), newTrigger("b", "t", 2, c.newer)
		table.SetTrigger(older)
		table.SetTrigger(newer)
		if c.functionIsGone {
			table.DeleteFunction("a", "fn")
		}
		assert.Equal(t, c.want, table.Match(http.MethodGet, c.host, c.path).Namespace, name)
		assert.Equal(t, c.reasonOfB, table.reasons("b")["t"], name)

		switch handovers := table.Handovers(); name {
		case "unless that is listed":
			assert.Empty(t, handovers, name)
		case "a variable":
			require.Len(t, handovers, 1)
			assert.Regexp(t, "^/shop/[^/]+$", handovers[0].Path)
		default:
			assert.Equal(t, []Handover{{Request{http.MethodGet, c.host, c.path}, newer, older}}, handovers, name)
		}
	}
}

func TestAListedHostHandsOverTheRequestsOfOtherNamespacesToNobody(t *testing.T) {
	table, trigger := newTable(defaultRules(), "a"), newTrigger("a", "t", 1, spec{RelativeURL: "/x"})
	table.SetTrigger(trigger)
	assert.Empty(t, table.Handovers())
	table.SetNamespace("b", Namespace{State: Managed, Annotations: map[string]string{HostsAnnotation: "*.example.com"}})
	assert.Equal(t, []Handover{{Request: Request{http.MethodGet, "any.example.com", "/x"}, From: trigger}}, table.Handovers())
	assert.Empty(t, table.Match(http.MethodGet, "WWW.example.com.:443", "/x").Namespace)
	assert.Equal(t, "a", table.get("/x"))
}

func TestBeforeClaimsAreStoredTheOlderTriggerWins(t *testing.T) {
	older, newer := newTrigger("b", "t", 1, spec{Prefix: "/x"}), newTrigger("a", "t", 2, spec{RelativeURL: "/x/y"})
	older.Generation = 5
	routed := Namespace{State: Managed, WasRouted: true}
	load := func(b Namespace) *Table {
		return Load(defaultRules(), map[string]Namespace{"a": routed, "b": b}, []*fission.HTTPTrigger{newer, older}, nil)
	}
	assert.Equal(t, "b", load(routed).get("/x/y"))
	assert.Equal(t, "a", load(Namespace{State: Managed}).get("/x/y"), "an old trigger is new when its namespace gets the label")
	assert.Equal(t, "a", load(Namespace{State: Managed, WasRouted: true, Claims: Claims{"earlier route": 1}}).get("/x/y"), "it was edited while no router ran")
}

// Clusters store these texts, and a changed digest would make every trigger new.
func TestStoredClaimsKeepTheirForm(t *testing.T) {
	table := newTable(defaultRules(), "a")
	table.SetTrigger(newTrigger("a", "t", 1, spec{Prefix: "/x", Host: "h", Methods: []string{"POST", "GET"}, CreateIngress: true}))
	stored := map[string]string{"66ebb26dda695bd2": "1970-01-01T00:16:41Z", "65e8430964e7b188": "1970-01-01T00:16:42Z"}
	require.Equal(t, stored, table.Claims("a").Data())
	stored["unreadable"] = "yesterday"
	assert.Equal(t, table.Claims("a"), ReadClaims(stored))
	assert.Equal(t, "nswatcher-routes-a", ClaimsName("a"))
}
