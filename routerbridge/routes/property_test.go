package routes

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/mux"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/fission"
)

// TestMain fixes rapid's seed, which -rapid.seed overrides.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "300")
	os.Exit(m.Run())
}

var (
	tenants = []string{"static", "a", "b", "c"}
	methods = []string{"GET", "POST", "HEAD"}

	templateSegments = []string{
		"a", "a", "a", "b", "b", "é", "", "a.b", "{v}", "{v}", "{v:[0-9]+}", "{v:.*}", "{v:a|b/a}", "a{v}", "{v}.b",
		"{v:[^b]*}", "{v:(?i)A}{w:[0-9]?}", "{v:[0-9]{2}}", "{v:(a)}", "{v",
	}
	requestSegments = []string{"a", "a", "a", "b", "b", "é", "", "1", "12", "a1", "a.b", "axb", "..", "\n"}
)

func drawPath(t *rapid.T, segments []string) string {
	return "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(segments), 1, 3).Draw(t, "segments"), "/")
}

func drawTrigger(t *rapid.T) *fission.HTTPTrigger {
	s := spec{
		RelativeURL:   drawPath(t, templateSegments),
		Host:          rapid.SampledFrom([]string{"", "", "", "h", "g", "h:80", "{sub}.h"}).Draw(t, "host"),
		Method:        rapid.SampledFrom(append(methods, "")).Draw(t, "method"),
		Methods:       rapid.SliceOfN(rapid.SampledFrom(methods), 0, 2).Draw(t, "methods"),
		CreateIngress: rapid.IntRange(0, 5).Draw(t, "ingress") == 0,
	}
	if rapid.Bool().Draw(t, "prefix") {
		s.Prefix = drawPath(t, templateSegments)
	}
	return newTrigger(rapid.SampledFrom(tenants).Draw(t, "namespace"), fmt.Sprint("t", rapid.IntRange(0, 4).Draw(t, "name")), rapid.IntRange(0, 2).Draw(t, "birth"), s)
}

func drawRequest(t *rapid.T) *http.Request {
	return &http.Request{
		Method: rapid.SampledFrom(methods).Draw(t, "method"),
		Host:   rapid.SampledFrom([]string{"", "router", "h", "h:80", "h:81", "g", "x.h", "x.h:80"}).Draw(t, "host"),
		URL:    &url.URL{Path: drawPath(t, requestSegments)},
	}
}

type stockMatch struct {
	template  string
	variables map[string]string
}

// stockAnswer is the answer of a gorilla/mux that has the one trigger, registered as Fission does it.
func stockAnswer(trigger *fission.HTTPTrigger, r *http.Request) (status int, seen stockMatch) {
	defer func() {
		if recover() != nil {
			status = http.StatusNotFound
		}
	}()
	s, router := trigger.Spec, mux.NewRouter()
	var routes []*mux.Route
	switch {
	case s.Prefix == "":
		routes = append(routes, router.Path(s.RelativeURL))
	case strings.HasSuffix(s.Prefix, "/"):
		routes = append(routes, router.PathPrefix(s.Prefix))
	default:
		routes = append(routes, router.Path(s.Prefix), router.PathPrefix(s.Prefix+"/"))
	}
	for _, route := range routes {
		route.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			seen.template, _ = route.GetPathTemplate()
			if variables := mux.Vars(r); len(variables) > 0 {
				seen.variables = variables
			}
		}).Methods(append([]string{s.Method}, s.Methods...)...)
		if s.Host != "" {
			route.Host(s.Host)
		}
	}
	reply := httptest.NewRecorder()
	router.ServeHTTP(reply, r)
	return reply.Code, seen
}

// specificity spells out the documented order inside a namespace as a key that sorts the winner first.
func specificity(trigger *fission.HTTPTrigger) string {
	s, class, width := trigger.Spec, 1, 0
	switch {
	case s.Prefix != "":
		class, width = 3, widthOf(strings.TrimSuffix(s.Prefix, "/")+"/")
	case strings.Contains(s.RelativeURL, "{"):
		class = 2
	}
	return fmt.Sprint(trigger.Namespace != "static", class, 999-width, s.Host == "", 100+trigger.CreationTimestamp.Unix(), trigger.Namespace, "/", trigger.Name)
}

// reference is the documented rule in its plainest form. It returns nil if no trigger gets the request.
// owners lists the namespaces that have the request's host to themselves.
func reference(triggers []*fission.HTTPTrigger, since map[types.UID]int, owners []string, r *http.Request) *fission.HTTPTrigger {
	matching := slices.DeleteFunc(slices.Clone(triggers), func(trigger *fission.HTTPTrigger) bool {
		status, _ := stockAnswer(trigger, r)
		return status != http.StatusOK || (owners != nil && trigger.Namespace != "static" && !slices.Contains(owners, trigger.Namespace))
	})
	slices.SortFunc(matching, func(a, b *fission.HTTPTrigger) int { return cmp.Compare(specificity(a), specificity(b)) })
	if len(matching) == 0 {
		return nil
	}
	if matching[0].Namespace == "static" {
		return matching[0]
	}
	isVariable := func(trigger *fission.HTTPTrigger) bool {
		return strings.Contains(strings.Split(trigger.Spec.Path(), "/")[1], "{")
	}
	rivals := slices.Clone(matching)
	if slices.ContainsFunc(rivals, func(trigger *fission.HTTPTrigger) bool { return !isVariable(trigger) && trigger.Spec.Prefix != "/" }) {
		rivals = slices.DeleteFunc(rivals, isVariable)
	}
	senior := slices.MinFunc(rivals, func(a, b *fission.HTTPTrigger) int { return since[a.UID] - since[b.UID] })
	return matching[slices.IndexFunc(matching, func(trigger *fission.HTTPTrigger) bool { return trigger.Namespace == senior.Namespace })]
}

func requireWinner(t *rapid.T, table *Table, want *fission.HTTPTrigger, r *http.Request) {
	got := table.Match(r.Method, r.Host, r.URL.Path)
	if want == nil || want.Namespace == "static" {
		require.Empty(t, got.Namespace, "%s %s%q", r.Method, r.Host, r.URL.Path)
		return
	}
	requireTrigger(t, want, got, r)
}

// requireStaticWinner takes a request that no managed trigger gets.
func requireStaticWinner(t *rapid.T, table *Table, want *fission.HTTPTrigger, r *http.Request) {
	got, reachesFunction := table.MatchStatic(r.Method, r.Host, r.URL.Path)
	require.Equal(t, want != nil, reachesFunction, "%s %s%q", r.Method, r.Host, r.URL.Path)
	if want == nil || strings.Contains(want.Spec.Host, "{") {
		require.Empty(t, got.Namespace, "%s %s%q", r.Method, r.Host, r.URL.Path)
		return
	}
	requireTrigger(t, want, got, r)
}

func requireTrigger(t *rapid.T, want *fission.HTTPTrigger, got Target, r *http.Request) {
	require.Equal(t, want.Namespace, got.Namespace, "%s %s%q", r.Method, r.Host, r.URL.Path)
	_, seen := stockAnswer(want, r)
	trigger, template, variables := got.Trigger(r)
	require.Equal(t, want, trigger)
	require.Equal(t, seen.template, template)
	require.True(t, maps.Equal(seen.variables, variables), "%v is not %v", variables, seen.variables)
}

func TestMatchingAgreesWithGorillaMux(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := newTable(defaultRules(), tenants[1:]...)
		table.now = func() time.Time { return time.Unix(0, 0) }
		for _, trigger := range rapid.SliceOfN(rapid.Custom(drawTrigger), 5, 20).Draw(t, "triggers") {
			table.SetTrigger(trigger)
		}
		var loaded []*fission.HTTPTrigger
		for _, namespace := range tenants {
			for _, e := range table.sets[namespace].byAge {
				if namespace == "static" || len(e.indexed) > 0 {
					loaded = append(loaded, e.trigger)
				}
			}
		}
		for range 10 {
			r := drawRequest(t)
			want := reference(loaded, nil, nil, r)
			requireWinner(t, table, want, r)
			if want == nil || want.Namespace == "static" {
				requireStaticWinner(t, table, want, r)
			}
			wrongMethod := want == nil && (r.URL.Path != "/" || r.Method != http.MethodGet) && slices.ContainsFunc(loaded, func(trigger *fission.HTTPTrigger) bool {
				status, _ := stockAnswer(trigger, r)
				return status == http.StatusMethodNotAllowed && trigger.Namespace != "static"
			})
			require.Equal(t, wrongMethod, table.Match(r.Method, r.Host, r.URL.Path).WrongMethod, "%s %s%q", r.Method, r.Host, r.URL.Path)
		}
	})
}

func TestPrecedenceFollowsTheRuleThroughEditsAndARestart(t *testing.T) {
	const listed = "h.example"
	specs := []spec{
		{Prefix: "/", Host: listed}, {Prefix: "/", Host: "g"}, {Prefix: "/a"}, {Prefix: "/a/b"}, {RelativeURL: "/a"}, {RelativeURL: "/a/b"},
		{RelativeURL: "/a/b", Host: listed}, {RelativeURL: "/a/{x}"}, {RelativeURL: "/{x}/{y}"}, {RelativeURL: "/{x}/b", Host: "g"}, {RelativeURL: "/{x}"},
	}
	rapid.Check(t, func(t *rapid.T) {
		table, storesEachStep := newTable(defaultRules(), tenants[1:]...), rapid.Bool().Draw(t, "stores")
		triggers, since, listings := map[string]*fission.HTTPTrigger{}, map[types.UID]int{}, map[string]string{}
		describe := func(name string, claims Claims) Namespace {
			if name == "static" {
				return Namespace{State: Static}
			}
			return Namespace{State: Managed, WasRouted: true, Claims: claims, Annotations: map[string]string{HostsAnnotation: listings[name]}}
		}
		for step := range 20 {
			namespace, name := rapid.SampledFrom([]string{"a", "a", "b", "b", "c", "c", "static"}).Draw(t, "namespace"), rapid.SampledFrom([]string{"t", "u"}).Draw(t, "name")
			key := namespace + "/" + name
			switch action := rapid.IntRange(0, 9).Draw(t, "action"); {
			case action < 6:
				old, next := triggers[key], newTrigger(namespace, name, step, rapid.SampledFrom(specs).Draw(t, "spec"))
				if next.Generation = 1; old != nil {
					next.UID, next.CreationTimestamp, next.Generation = old.UID, old.CreationTimestamp, old.Generation+1
				}
				if old == nil || !reflect.DeepEqual(old.Spec, next.Spec) {
					since[next.UID] = step
				}
				triggers[key] = next
				table.SetTrigger(next)
			case action < 7:
				delete(triggers, key)
				table.DeleteTrigger(namespace, name)
			case action < 8:
				table.DeleteFunction(namespace, "fn")
			case namespace != "static":
				listings[namespace] = rapid.SampledFrom([]string{"", listed, "*.example"}).Draw(t, "hosts")
			}
			var stored Claims
			if storesEachStep {
				stored = table.Claims(namespace)
			}
			table.SetNamespace(namespace, describe(namespace, stored))
		}
		all, namespaces, listers := slices.Collect(maps.Values(triggers)), map[string]Namespace{}, map[string][]string{}
		for _, name := range tenants {
			namespaces[name] = describe(name, ReadClaims(table.Claims(name).Data()))
			listers[listings[name]] = append(listers[listings[name]], name)
		}
		owners := map[string][]string{listed: listers[listed]}
		if owners[listed] == nil {
			owners[listed] = listers["*.example"]
		}
		restarted := Load(defaultRules(), namespaces, all, nil)
		for _, host := range []string{"router", "g", listed} {
			for _, path := range []string{"/a", "/a/b", "/a/c", "/a/b/c", "/z", "/z/b"} {
				r := &http.Request{Method: http.MethodGet, Host: host, URL: &url.URL{Path: path}}
				want := reference(all, since, owners[host], r)
				requireWinner(t, table, want, r)
				requireWinner(t, restarted, want, r)
			}
		}
	})
}

// A replica that has seen every change and one that has just started must decide alike.
func TestHistoryLeavesNoTrace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules := defaultRules()
		rules.Routes.MaxTriggers = 3
		old := newTable(rules, tenants[1:]...)
		triggers, states, lacksFunction := map[string]*fission.HTTPTrigger{}, map[string]RouteState{"static": Static, "a": Managed, "b": Managed, "c": Managed}, map[string]bool{}
		for range 30 {
			trigger := drawTrigger(t)
			namespace, key := trigger.Namespace, trigger.Namespace+"/"+trigger.Name
			switch action := rapid.IntRange(0, 9).Draw(t, "action"); {
			case action < 6:
				triggers[key] = trigger
				old.SetTrigger(trigger)
			case action < 8:
				delete(triggers, key)
				old.DeleteTrigger(namespace, trigger.Name)
			case action < 9:
				states[namespace] = RouteState(rapid.IntRange(0, int(Withdrawn)).Draw(t, "state"))
				old.SetNamespace(namespace, Namespace{State: states[namespace]})
			case lacksFunction[namespace]:
				lacksFunction[namespace] = false
				old.SetFunction(namespace, "fn", "2")
			default:
				lacksFunction[namespace] = true
				old.DeleteFunction(namespace, "fn")
			}
		}

		fresh := NewTable(rules, func(string) {})
		for _, key := range rapid.Permutation(slices.Sorted(maps.Keys(triggers))).Draw(t, "order") {
			fresh.SetTrigger(triggers[key])
		}
		for _, namespace := range tenants {
			fresh.SetNamespace(namespace, Namespace{State: states[namespace], Claims: old.Claims(namespace)})
			if !lacksFunction[namespace] {
				fresh.SetFunction(namespace, "fn", "3")
			}
		}
		for _, namespace := range tenants {
			require.Equal(t, fresh.Verdicts(namespace), old.Verdicts(namespace))
			require.Equal(t, fresh.shown(namespace), old.shown(namespace))
		}
		for range 10 {
			r := drawRequest(t)
			require.Equal(t, fresh.Match(r.Method, r.Host, r.URL.Path).Namespace, old.Match(r.Method, r.Host, r.URL.Path).Namespace)
		}
	})
}
