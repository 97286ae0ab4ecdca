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
	"slices"
	"strings"
	"testing"

	"github.com/gorilla/mux"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"nswatcher/internal/fission"
	"nswatcher/routerbridge/invoker"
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

// stockAnswer is the answer of a gorilla/mux that has the one trigger, registered as Fission does it.
func stockAnswer(trigger *fission.HTTPTrigger, r *http.Request) (status int, seen invoker.Route) {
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
			seen.Template, _ = route.GetPathTemplate()
			if variables := mux.Vars(r); len(variables) > 0 {
				seen.Variables = variables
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

// precedence spells out the documented order as a key that sorts the winner first.
func precedence(trigger *fission.HTTPTrigger) string {
	s, class, width := trigger.Spec, 1, 0
	switch {
	case trigger.Namespace == "static":
		class = 0
	case s.Prefix != "":
		class, width = 3, widthOf(strings.TrimSuffix(s.Prefix, "/")+"/")
	case strings.Contains(s.RelativeURL, "{"):
		class = 2
	}
	return fmt.Sprint(class, 999-width, s.Host == "", trigger.CreationTimestamp.Unix(), trigger.Namespace, "/", trigger.Name)
}

func TestMatchingAgreesWithGorillaMux(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := newTable(defaultRules(), tenants[1:]...)
		static := map[string]*fission.HTTPTrigger{}
		for _, trigger := range rapid.SliceOfN(rapid.Custom(drawTrigger), 5, 20).Draw(t, "triggers") {
			table.SetTrigger(trigger)
			if trigger.Namespace == "static" {
				static[trigger.Name] = trigger
			}
		}
		loaded := slices.Collect(maps.Values(static))
		for _, namespace := range tenants[1:] {
			snapshot, _ := table.Snapshot(namespace)
			loaded = append(loaded, snapshot.Triggers...)
		}
		slices.SortFunc(loaded, func(a, b *fission.HTTPTrigger) int { return cmp.Compare(precedence(a), precedence(b)) })

		for range 10 {
			r := drawRequest(t)
			var want target
			var wantRoute invoker.Route
			for _, trigger := range loaded {
				status, seen := stockAnswer(trigger, r)
				if status == http.StatusOK {
					want = Target{namespace: strings.TrimPrefix(trigger.Namespace, "static")}
					wantRoute = invoker.Route{Namespace: trigger.Namespace, Trigger: trigger, Template: seen.Template, Variables: seen.Variables}
					break
				}
				if status == http.StatusMethodNotAllowed && trigger.Namespace != "static" {
					want.wrongMethod = r.URL.Path != "/" || r.Method != http.MethodGet
				}
			}
			got := table.Match(r.Method, r.Host, r.URL.Path)
			if got.namespace != "" && want.namespace != "" {
				require.Equal(t, wantRoute, got.invocation(r))
			}
			got.revision, got.route = 0, nil
			require.Equal(t, want, got, "%s %s%q", r.Method, r.Host, r.URL.Path)
		}
	})
}

// A replica that has seen every change and one that has just started must decide alike.
func TestHistoryLeavesNoTrace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules := defaultRules()
		rules.Routes.MaxTriggers = 3
		old := newTable(rules, tenants[1:]...)
		triggers, standings, lacksFunction := map[string]*fission.HTTPTrigger{}, map[string]RouteState{"static": Static, "a": Managed, "b": Managed, "c": Managed}, map[string]bool{}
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
				standings[namespace] = RouteState(rapid.IntRange(0, int(Withdrawn)).Draw(t, "standing"))
				old.SetNamespace(namespace, Namespace{State: standings[namespace]})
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
			fresh.SetNamespace(namespace, Namespace{State: standings[namespace]})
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
			require.Equal(t, fresh.Match(r.Method, r.Host, r.URL.Path).namespace, old.Match(r.Method, r.Host, r.URL.Path).namespace)
		}
	})
}
