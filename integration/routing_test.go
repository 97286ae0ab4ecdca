package integration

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
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/integration/lab"
)

// routingServe gives a namespace a function that answers with the namespace's name, in a single pod.
func routingServe(ns *lab.Namespace) lab.Endpoint {
	return ns.Serve(lab.Function{Code: ns.Name, Executor: fv1.ExecutorTypeContainer})
}

func routingTo(function lab.Endpoint, path string) fv1.HTTPTriggerSpec {
	return fv1.HTTPTriggerSpec{RelativeURL: path, FunctionReference: lab.Ref(function.Name)}
}

func routingPatch(t *testing.T, ns *lab.Namespace, trigger, spec string) {
	t.Helper()
	_, err := lab.Fission.CoreV1().HTTPTriggers(ns.Name).Patch(t.Context(), trigger, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	require.NoError(t, err)
}

func routingDelete(t *testing.T, ns *lab.Namespace, trigger string) {
	t.Helper()
	require.NoError(t, lab.Fission.CoreV1().HTTPTriggers(ns.Name).Delete(t.Context(), trigger, metav1.DeleteOptions{}))
}

// routingWaitIngress waits for an Ingress to have a path or, for "", to be gone.
func routingWaitIngress(t *testing.T, name, path string) (ingress *networkingv1.Ingress) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("Ingress %s to have the path %q", name, path), func() (err error) {
		ingress, err = lab.Kube.NetworkingV1().Ingresses(lab.FissionNamespace()).Get(t.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && path == "" {
			return nil
		}
		if err == nil && ingress.Spec.Rules[0].HTTP.Paths[0].Path != path {
			return fmt.Errorf("it has %q", ingress.Spec.Rules[0].HTTP.Paths[0].Path)
		}
		return err
	})
	return ingress
}

func routingCall(t *testing.T, method, host, path string) lab.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, lab.RouterURL(path), nil)
	require.NoError(t, err)
	request.Host = host
	response, err := lab.Do(request)
	require.NoError(t, err)
	return response
}

// routingWaitKnown waits until the bridge has a trigger, which it shows by refusing another method itself.
func routingWaitKnown(t *testing.T, path string) {
	t.Helper()
	for deadline := time.Now().Add(lab.Timeout); routingCall(t, http.MethodPut, "", path).Status != http.StatusMethodNotAllowed; time.Sleep(time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "the bridge never learnt of %s", path)
	}
}

func TestRoutingHasNo404Window(t *testing.T) {
	lab.Parallel(t)
	routingTestNo404Window(t, defaultEngine)
}

func routingTestNo404Window(t *testing.T, engine routingEngine) {
	ns := lab.Managed(t)
	function := routingServe(ns)
	addTriggers := func(series string) {
		for i := range 10 {
			path := fmt.Sprint(function.Path, "/", series, i)
			ns.Trigger("", routingTo(function, path))
			routingWaitKnown(t, path)
			require.NoError(t, lab.Answers(path, http.StatusOK, ns.Name))
		}
	}
	addTriggers("plain")

	// A trigger that covers every path of its host hides whether others are loaded from any simple probe.
	host := ns.Name + ".example.com"
	ns.Trigger("", fv1.HTTPTriggerSpec{Prefix: new("/"), Host: host, FunctionReference: lab.Ref(function.Name)})
	addTriggers("beside-a-catch-all")
	assert.Equal(t, ns.Name, routingCall(t, http.MethodGet, host, "/any/path").Body)
	assert.Empty(t, routingCall(t, http.MethodGet, host, "/router-healthz").Body)

	routingPatch(t, ns, function.Name, `{"relativeurl":"`+function.Path+`/moved"}`)
	routingWaitKnown(t, function.Path+"/moved")
	require.NoError(t, lab.Answers(function.Path+"/moved", http.StatusOK, ns.Name))
	require.NoError(t, lab.Answers(function.Path, http.StatusNotFound, ""))
	routingDelete(t, ns, function.Name)
	lab.WaitStatus(t, function.Path+"/moved", http.StatusNotFound)

	if !engine.shards {
		assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, "router"), ""), "the bridge needs no router shard")
		return
	}
	routingRequireSleepAndWake(t, ns, function.Path+"/plain0")
}

func TestRoutingDecidesConflicts(t *testing.T) {
	lab.Parallel(t)
	// Age is kept to the second, and then the name decides: "a-" wins either way.
	managed := map[string]string{lab.ManagedLabel: "true"}
	first, second := lab.CreateNamespace(t, "a-"+lab.UniqueName(t), managed), lab.CreateNamespace(t, "b-"+lab.UniqueName(t), managed)
	static, shared := lab.Static(t), "/"+lab.UniqueName(t)
	firsts, seconds, statics := routingServe(first), routingServe(second), routingServe(static)

	t.Run("route", func(t *testing.T) {
		first.For(t).Trigger("winner", routingTo(firsts, shared))
		second.For(t).Trigger("loser", routingTo(seconds, shared))
		warning := second.For(t).WaitEvent("RouteConflict", "loser")
		assert.Equal(t, corev1.EventTypeWarning, warning.Type)
		assert.NotContains(t, warning.Message, first.Name)
		assert.NotContains(t, warning.Message, "winner")
		require.NoError(t, lab.Answers(shared, http.StatusOK, first.Name))

		newest := static.For(t).Trigger("", routingTo(statics, shared))
		lab.WaitServed(t, shared, static.Name)
		first.For(t).WaitEvent("RouteConflict", "winner")
		routingDelete(t, static, newest.Name)
		lab.WaitServed(t, shared, first.Name)

		traffic := lab.Steady(t, shared, "")
		routingDelete(t, first, "winner")
		lab.WaitServed(t, shared, second.Name)
		traffic.RequireNoFailure(t)
	})

	t.Run("ingress name", func(t *testing.T) {
		name := shared[1:]
		withIngress := func(ns *lab.Namespace, function lab.Endpoint) string {
			spec := routingTo(function, function.Path+"/web")
			spec.CreateIngress = true
			return ns.For(t).Trigger(name, spec).Spec.RelativeURL
		}
		firstPath, secondPath := withIngress(first, firsts), withIngress(second, seconds)
		assert.NotContains(t, second.For(t).WaitEvent("IngressNameTaken", name).Message, first.Name)
		require.NoError(t, lab.Answers(secondPath, http.StatusNotFound, ""))
		owned := routingWaitIngress(t, name, firstPath)

		routingDelete(t, second, name)
		withIngress(second, seconds)
		second.For(t).Trigger("", routingTo(seconds, secondPath+"/later"))
		lab.WaitServed(t, secondPath+"/later", second.Name)
		assert.Equal(t, owned.UID, routingWaitIngress(t, name, firstPath).UID, "the refused trigger did not delete it")

		first.For(t).Unlabel()
		lab.WaitStatus(t, firstPath, http.StatusNotFound)
		routingWaitIngress(t, name, secondPath)
		lab.WaitServed(t, secondPath, second.Name)
		first.For(t).WaitCondition(lab.Routed, "", "")
		first.For(t).WaitCondition(lab.Ready, "", "")

		second.For(t).Delete()
		routingWaitIngress(t, name, "")
	})
}

func TestRoutingContainsBadTriggers(t *testing.T) {
	lab.Parallel(t)
	routingTestBadTriggers(t, defaultEngine)
}

func routingTestBadTriggers(t *testing.T, engine routingEngine) {
	ns, router := lab.Managed(t), lab.ComponentPod(t, "router")
	function := routingServe(ns)
	traffic, server := lab.Steady(t, function.Path, ns.Name), lab.Agent(t, router)
	if engine.shards {
		shards := lab.Shards(t, router, ns.Name)
		require.Len(t, shards, 1)
		server = shards[0]
	}

	bad := map[string]struct {
		spec         fv1.HTTPTriggerSpec
		reason, cure string
	}{
		"braces":    {routingTo(function, function.Path+"/{id"), "InvalidRoute", "{name:regexp}"},
		"group":     {routingTo(function, function.Path+"/{id:(a|b)}"), "InvalidRoute", "(?:pattern)"},
		"orphan":    {routingTo(lab.Endpoint{Name: "late"}, "/"+ns.Name+"/late"), "FunctionNotFound", "create it"},
		"root":      {fv1.HTTPTriggerSpec{Prefix: new("/"), FunctionReference: lab.Ref(function.Name)}, "RouteTooBroad", "set a host"},
		"health":    {routingTo(function, "/router-healthz"), "ReservedPath", "choose another"},
		"functions": {routingTo(function, "/fission-function/static/{name}"), "ReservedPath", "choose another"},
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

	routingPatch(t, ns, "group", `{"relativeurl":"`+function.Path+`/{id:(?:a|b)}"}`)
	lab.WaitServed(t, function.Path+"/a", ns.Name)
	routingPatch(t, ns, "group", `{"relativeurl":"`+function.Path+`/{id:(a|b)}"}`)
	lab.WaitStatus(t, function.Path+"/a", http.StatusNotFound)
	ns.Function(lab.Function{Name: "late", Code: "late", Executor: fv1.ExecutorTypeContainer})
	lab.WaitServed(t, "/"+ns.Name+"/late", "late")

	traffic.RequireNoFailure(t)
	assert.True(t, server.Alive(), "the process that serves the namespace never crashed")
	for line := range strings.Lines(lab.Log(t, router, lab.Sidecar)) {
		assert.False(t, strings.Contains(line, ns.Name) && strings.Contains(line, "panic"), line)
	}
}
