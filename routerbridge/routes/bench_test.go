package routes

import (
	"fmt"
	"net/http"
	"testing"
)

// crowdedTable has ten triggers in each namespace: paths of its own, a host of its own, and paths that all claim.
func crowdedTable(triggers int) *Table {
	table := newTable(defaultRules())
	for i := range triggers / 10 {
		name := fmt.Sprint("team-", i)
		table.SetNamespace(name, Namespace{State: Managed})
		table.SetFunction(name, "fn", "1")
		for j, s := range []spec{
			{RelativeURL: "/" + name + "/hello"}, {RelativeURL: "/" + name + "/hello", Method: "POST"}, {RelativeURL: "/api/v1/" + name},
			{RelativeURL: "/" + name + "/users/{id}"}, {RelativeURL: "/" + name + "/orders/{id:[0-9]+}"}, {RelativeURL: "/{version}/" + name},
			{Prefix: "/" + name + "/files"}, {Prefix: "/", Host: name + ".example.com"}, {RelativeURL: "/hello"}, {RelativeURL: "/users/{id}"},
		} {
			table.SetTrigger(newTrigger(name, fmt.Sprint("t", j), i, s))
		}
	}
	return table
}

func forEachSize(b *testing.B, run func(*testing.B, *Table)) {
	b.Helper()
	for _, triggers := range []int{100, 10_000, 100_000} {
		b.Run(fmt.Sprint("triggers=", triggers), func(b *testing.B) {
			table := crowdedTable(triggers)
			b.ReportAllocs()
			run(b, table)
		})
	}
}

func BenchmarkMatch(b *testing.B) {
	requests := []struct{ host, path, namespace string }{
		{"router", "/team-7/hello", "team-7"}, {"router", "/team-7/users/ann", "team-7"}, {"router", "/team-7/orders/12", "team-7"},
		{"router", "/team-7/files/a/b", "team-7"}, {"team-7.example.com:80", "/index.html", "team-7"},
		{"router", "/hello", "team-0"}, {"router", "/nobody/has/this", ""},
	}
	forEachSize(b, func(b *testing.B, table *Table) {
		for i := 0; b.Loop(); i++ {
			r := requests[i%len(requests)]
			if table.Match(http.MethodGet, r.host, r.path).Namespace != r.namespace {
				b.Fatal("wrong namespace for", r.path)
			}
		}
	})
}

func BenchmarkAddAndDeleteTrigger(b *testing.B) {
	trigger := newTrigger("team-7", "new", 1, spec{RelativeURL: "/team-7/new"})
	forEachSize(b, func(b *testing.B, table *Table) {
		for b.Loop() {
			table.SetTrigger(trigger)
			table.DeleteTrigger(trigger.Namespace, trigger.Name)
		}
	})
}
