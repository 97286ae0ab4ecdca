package shared

import (
	"fmt"
	"net/http"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

// Paths and hosts start with the older namespace's name, so that they match no request of another test.
func TestANewerTriggerTakesNoRequestFromAnotherNamespace(t *testing.T) {
	lab.Parallel(t)
	older, newer := lab.Managed(t), lab.Managed(t)
	olders, newers := routing.Serve(older), routing.Serve(newer)
	named := func(text string) string { return older.Name + "-" + text }
	waitReaches := func(t *testing.T, host, path string, want *lab.Namespace) {
		t.Helper()
		lab.Eventually(t, host+path+" to reach "+want.Name, func() error {
			if reply := routing.Call(t, http.MethodGet, host, path); reply.Body != want.Name {
				return fmt.Errorf("HTTP %d %s", reply.Status, reply.Body)
			}
			return nil
		})
	}
	// contest adds the newer trigger, and returns once its owner has been told that it loses.
	contest := func(t *testing.T, spec fv1.HTTPTriggerSpec, reason string) string {
		t.Helper()
		spec.FunctionReference = lab.Ref(newers.Name)
		name := newer.For(t).Trigger("", spec).Name
		warning := newer.For(t).WaitEvent(reason, name)
		assert.Equal(t, corev1.EventTypeWarning, warning.Type)
		return name
	}

	t.Run("a variable first segment", func(t *testing.T) {
		shop, cart := "/"+named("shop"), "/"+named("cart")
		older.For(t).Trigger("", fv1.HTTPTriggerSpec{Prefix: &shop, FunctionReference: lab.Ref(olders.Name)})
		waitReaches(t, "", shop+cart, older)
		contest(t, fv1.HTTPTriggerSpec{RelativeURL: "/{user}" + cart}, "RouteOverlap")
		waitReaches(t, "", "/someone"+cart, newer)
		assert.Equal(t, older.Name, lab.Get(t, shop+cart).Body)
	})

	t.Run("a path on every host", func(t *testing.T) {
		host, login := named("shop.example.com"), "/"+named("login")
		older.For(t).Trigger("", fv1.HTTPTriggerSpec{Prefix: new("/"), Host: host, FunctionReference: lab.Ref(olders.Name)})
		waitReaches(t, host, login, older)
		contest(t, fv1.HTTPTriggerSpec{RelativeURL: login}, "RouteOverlap")
		waitReaches(t, "", login, newer)
		assert.Equal(t, older.Name, routing.Call(t, http.MethodGet, host, login).Body)
	})

	t.Run("a host, until it is listed", func(t *testing.T) {
		host, orders := named("api.example.com"), "/"+named("orders")
		older.For(t).Trigger("", routing.To(olders, orders))
		waitReaches(t, host, orders, older)
		refused := contest(t, fv1.HTTPTriggerSpec{RelativeURL: orders, Host: host, CreateIngress: true}, "RouteConflict")
		assert.Equal(t, older.Name, routing.Call(t, http.MethodGet, host, orders).Body)

		// Once a later trigger has its Ingress, the refused one would have had its own.
		later := routing.To(newers, newers.Path+"/web")
		later.CreateIngress = true
		routing.WaitIngress(t, newer.For(t).Trigger("", later).Name, later.RelativeURL)
		assert.Empty(t, lab.Kubectl(t, "get", "ingress", refused, "--ignore-not-found"))

		newer.For(t).Annotate("nswatcher.fission.io/hosts", host)
		waitReaches(t, host, orders, newer)
		routing.WaitIngress(t, refused, orders)
		assert.Equal(t, older.Name, lab.Get(t, orders).Body)
	})

	t.Run("a prefix, while the Function is being recreated", func(t *testing.T) {
		api := "/" + named("api")
		older.For(t).Trigger("", routing.To(olders, api+"/pay"))
		waitReaches(t, "", api+"/pay", older)
		contest(t, fv1.HTTPTriggerSpec{Prefix: &api}, "RouteOverlap")
		waitReaches(t, "", api+"/other", newer)

		older.For(t).Kubectl("delete", "function", olders.Name)
		lab.WaitStatus(t, olders.Path, http.StatusNotFound)
		require.NoError(t, lab.Answers(api+"/pay", http.StatusNotFound, ""))
		older.For(t).Function(lab.Function{Name: olders.Name, Code: older.Name, Executor: fv1.ExecutorTypeContainer})
		waitReaches(t, "", api+"/pay", older)
	})
}
