package shared

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

// routingWaitKnown waits until the bridge has a trigger, which it shows by refusing another method itself.
func routingWaitKnown(t *testing.T, path string) {
	t.Helper()
	for deadline := time.Now().Add(lab.Timeout); routing.Call(t, http.MethodPut, "", path).Status != http.StatusMethodNotAllowed; time.Sleep(time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "the bridge never learnt of %s", path)
	}
}

func TestRoutingHasNo404Window(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	function := routing.Serve(ns)
	addTriggers := func(series string) {
		for i := range 10 {
			path := fmt.Sprint(function.Path, "/", series, i)
			ns.Trigger("", routing.To(function, path))
			routingWaitKnown(t, path)
			require.NoError(t, lab.Answers(path, http.StatusOK, ns.Name))
		}
	}
	addTriggers("plain")

	// A trigger that covers every path of its host hides whether others are loaded from any simple probe.
	host := ns.Name + ".example.com"
	ns.Trigger("", fv1.HTTPTriggerSpec{Prefix: new("/"), Host: host, FunctionReference: lab.Ref(function.Name)})
	addTriggers("beside-a-catch-all")
	assert.Equal(t, ns.Name, routing.Call(t, http.MethodGet, host, "/any/path").Body)
	assert.Empty(t, routing.Call(t, http.MethodGet, host, "/router-healthz").Body)

	routing.Patch(t, ns, function.Name, `{"relativeurl":"`+function.Path+`/moved"}`)
	routingWaitKnown(t, function.Path+"/moved")
	require.NoError(t, lab.Answers(function.Path+"/moved", http.StatusOK, ns.Name))
	require.NoError(t, lab.Answers(function.Path, http.StatusNotFound, ""))
	routing.Delete(t, ns, function.Name)
	lab.WaitStatus(t, function.Path+"/moved", http.StatusNotFound)

}

func TestRoutingDecidesConflicts(t *testing.T) {
	lab.Parallel(t)
	// Age is kept to the second, and then the name decides: "a-" wins either way.
	managed := map[string]string{lab.ManagedLabel: "true"}
	first, second := lab.CreateNamespace(t, "a-"+lab.UniqueName(t), managed), lab.CreateNamespace(t, "b-"+lab.UniqueName(t), managed)
	static, shared := lab.Static(t), "/"+lab.UniqueName(t)
	firsts, seconds, statics := routing.Serve(first), routing.Serve(second), routing.Serve(static)

	t.Run("route", func(t *testing.T) {
		first.For(t).Trigger("winner", routing.To(firsts, shared))
		second.For(t).Trigger("loser", routing.To(seconds, shared))
		warning := second.For(t).WaitEvent("RouteConflict", "loser")
		assert.Equal(t, corev1.EventTypeWarning, warning.Type)
		assert.NotContains(t, warning.Message, first.Name)
		assert.NotContains(t, warning.Message, "winner")
		require.NoError(t, lab.Answers(shared, http.StatusOK, first.Name))

		newest := static.For(t).Trigger("", routing.To(statics, shared))
		lab.WaitServed(t, shared, static.Name)
		first.For(t).WaitEvent("RouteConflict", "winner")
		routing.Delete(t, static, newest.Name)
		lab.WaitServed(t, shared, first.Name)

		traffic := lab.Steady(t, shared, "")
		routing.Delete(t, first, "winner")
		lab.WaitServed(t, shared, second.Name)
		traffic.RequireNoFailure(t)
	})

	t.Run("ingress name", func(t *testing.T) {
		name := shared[1:]
		withIngress := func(ns *lab.Namespace, function lab.Endpoint) string {
			spec := routing.To(function, function.Path+"/web")
			spec.CreateIngress = true
			return ns.For(t).Trigger(name, spec).Spec.RelativeURL
		}
		firstPath, secondPath := withIngress(first, firsts), withIngress(second, seconds)
		assert.NotContains(t, second.For(t).WaitEvent("IngressNameTaken", name).Message, first.Name)
		require.NoError(t, lab.Answers(secondPath, http.StatusNotFound, ""))
		owned := routing.WaitIngress(t, name, firstPath)

		routing.Delete(t, second, name)
		withIngress(second, seconds)
		second.For(t).Trigger("", routing.To(seconds, secondPath+"/later"))
		lab.WaitServed(t, secondPath+"/later", second.Name)
		assert.Equal(t, owned.UID, routing.WaitIngress(t, name, firstPath).UID, "the refused trigger did not delete it")

		first.For(t).Unlabel()
		lab.WaitStatus(t, firstPath, http.StatusNotFound)
		routing.WaitIngress(t, name, secondPath)
		lab.WaitServed(t, secondPath, second.Name)
		first.For(t).WaitCondition(lab.Routed, "", "")
		first.For(t).WaitCondition(lab.Ready, "", "")

		second.For(t).Delete()
		routing.WaitIngress(t, name, "")
	})
}

func TestRoutingContainsBadTriggers(t *testing.T) {
	lab.Parallel(t)
	ns, router := lab.Managed(t), lab.ComponentPod(t, "router")
	function := routing.Serve(ns)
	traffic, server := lab.Steady(t, function.Path, ns.Name), lab.Agent(t, router)
	bad := map[string]struct {
		spec         fv1.HTTPTriggerSpec
		reason, cure string
	}{
		"braces":    {routing.To(function, function.Path+"/{id"), "InvalidRoute", "{name:regexp}"},
		"group":     {routing.To(function, function.Path+"/{id:(a|b)}"), "InvalidRoute", "(?:pattern)"},
		"orphan":    {routing.To(lab.Endpoint{Name: "late"}, "/"+ns.Name+"/late"), "FunctionNotFound", "create it"},
		"root":      {fv1.HTTPTriggerSpec{Prefix: new("/"), FunctionReference: lab.Ref(function.Name)}, "RouteTooBroad", "set a host"},
		"health":    {routing.To(function, "/router-healthz"), "ReservedPath", "choose another"},
		"functions": {routing.To(function, "/fission-function/static/{name}"), "ReservedPath", "choose another"},
	}
	for name, c := range bad {
		ns.Trigger(name, c.spec)
	}
	for name, c := range bad {
		warning := ns.WaitEvent(c.reason, name)
		assert.Equal(t, corev1.EventTypeWarning, warning.Type)
		assert.Contains(t, warning.Message, c.cure)
	}
	require.NoError(t, lab.Answers("/"+ns.Name+"/nothing", http.StatusNotFound, ""))
	assert.Empty(t, lab.Get(t, "/router-healthz").Body)
	lab.Eventually(t, "the condition to list them", func() error {
		if message := ns.Condition(lab.Routed).Message; !strings.Contains(message, "braces (InvalidRoute), functions (ReservedPath), group (InvalidRoute) and 3 more") {
			return errors.New(message)
		}
		return nil
	})
	assert.Equal(t, corev1.ConditionTrue, ns.Condition(lab.Ready).Status)

	routing.Patch(t, ns, "group", `{"relativeurl":"`+function.Path+`/{id:(?:a|b)}"}`)
	lab.WaitServed(t, function.Path+"/a", ns.Name)
	routing.Patch(t, ns, "group", `{"relativeurl":"`+function.Path+`/{id:(a|b)}"}`)
	lab.WaitStatus(t, function.Path+"/a", http.StatusNotFound)
	ns.Function(lab.Function{Name: "late", Code: "late", Executor: fv1.ExecutorTypeContainer})
	lab.WaitServed(t, "/"+ns.Name+"/late", "late")

	traffic.RequireNoFailure(t)
	assert.True(t, server.Alive(), "the process that serves the namespace never crashed")
	for line := range strings.Lines(lab.Log(t, router, lab.Sidecar)) {
		assert.False(t, strings.Contains(line, ns.Name) && strings.Contains(line, "panic"), line)
	}
}
