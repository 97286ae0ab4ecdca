package routes

import (
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

type spec = fission.HTTPTriggerSpec

// newTrigger fills in GET and the function "fn" unless the spec says otherwise. A lower birth is older.
func newTrigger(namespace, name string, birth int, s spec) *fission.HTTPTrigger {
	if s.Method == "" && s.Methods == nil {
		s.Method = http.MethodGet
	}
	if s.Function.Type == "" {
		s.Function = fission.FunctionReference{Type: fission.ByName, Name: "fn"}
	}
	created := metav1.NewTime(time.Unix(int64(birth), 0))
	return &fission.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(fmt.Sprint(namespace, "/", name, "/", birth)), CreationTimestamp: created}, Spec: s}
}

func defaultRules() Rules { return Rules{Routes: settings.Default().Routes, LoginPath: "/auth/login"} }

// newTable has the namespace "static" and the managed ones, each with a function "fn". Its clock advances with each claim.
func newTable(rules Rules, managed ...string) *Table {
	table := NewTable(rules, func(string) {})
	ticks := int64(0)
	table.now = func() time.Time { ticks++; return time.Unix(1000+ticks, 0) }
	table.SetNamespace("static", Namespace{State: Static})
	table.SetFunction("static", "fn", "1")
	for _, name := range managed {
		table.SetNamespace(name, Namespace{State: Managed})
		table.SetFunction(name, "fn", "1")
	}
	return table
}

func (t *Table) get(path string) string { return t.Match(http.MethodGet, "router", path).Namespace }

func (t *Table) reasons(namespace string) map[string]string {
	reasons := map[string]string{}
	for _, verdict := range t.Verdicts(namespace) {
		reasons[verdict.Trigger.Name] = verdict.Reason
	}
	return reasons
}

// shown names the namespace's triggers that have routes.
func (t *Table) shown(namespace string) (shown []string) {
	if set := t.sets[namespace]; set != nil {
		for _, e := range set.byAge {
			if len(e.indexed) > 0 {
				shown = append(shown, e.trigger.Name)
			}
		}
	}
	return shown
}
