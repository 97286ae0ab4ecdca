package exclusive

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/manifest"
	"nswatcher/integration/lab/routing"
)

// hostileTenants is two tenants, one of which tries each way to the other.
type hostileTenants struct {
	hostile, victim *lab.Namespace
	// own is the hostile tenant's function, in whose pod the caller is. public and private are the victim's; private has no trigger.
	own, public lab.Endpoint
	private     string
	caller      lab.Caller
}

func TestStrictIsolation(t *testing.T) {
	none := lab.Install{Values: "isolation: none"}
	lab.Use(t, none)
	lab.EnforceNetworkPolicy(t)
	h := hostileTenants{hostile: lab.Managed(t), victim: lab.Managed(t)}
	h.own, h.public = h.hostile.Serve(lab.Function{}), h.victim.Serve(lab.Function{})
	h.private = "/fission-function/" + h.victim.Name + "/" + h.victim.Function(lab.Function{Code: "private"}).Name
	h.caller = h.hostile.CallerIn(h.own.Name)

	t.Log("Without it each way is open, and check says so.")
	lab.WaitServed(t, h.private, "private")
	require.True(t, h.caller.Reaches(h.victim.CallerIn(h.public.Name).Pod.Status.PodIP, "8888"))
	require.True(t, h.caller.Reaches(lab.ComponentPod(t, "executor").Status.PodIP, "8888"))
	require.Equal(t, http.StatusOK, h.caller.Send(http.MethodGet, storageURL(t)).Status)
	require.Zero(t, manifest.TryEnvironment(t, h.hostile, "{podspec: {containers: [], hostPID: true}}").ExitCode)
	assert.Len(t, check.Run(t).Find("isolation", "warn"), 4)

	calls := lab.Steady(t, h.public.Path, h.public.Code)
	lab.Upgrade(t, lab.Install{Values: "isolation: strict"})
	lab.Eventually(t, "check to find nothing open", func() error {
		if open := check.Run(t, h.victim.Name).Find("isolation", "warn"); len(open) > 0 {
			return fmt.Errorf("it finds %+v", open)
		}
		return nil
	})
	t.Run("with it", func(t *testing.T) {
		for name, scenario := range map[string]func(*testing.T){
			"no route is taken":             h.takeRoute,
			"no function without a trigger": h.callWithoutTrigger,
			"no connection to a neighbour":  h.connect,
			"no archive of another tenant":  h.reachArchives,
			"builds work":                   isolatedBuild,
			"timers and queues work":        isolatedTriggers,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				scenario(t)
			})
		}
	})
	calls.RequireNoFailure(t)

	lab.Upgrade(t, none)
	cli.New(t, h.victim).WaitObjects(0, "networkpolicies")
	lab.WaitServed(t, h.private, "private")
}

func (h hostileTenants) takeRoute(t *testing.T) {
	hostile, spec := h.hostile.For(t), routing.To(h.own, h.public.Path)
	spec.Host = "shop.example.com"
	hostile.Trigger("thief", spec)
	assert.Equal(t, "thief", hostile.WaitEvent("RouteOutsideConfinement", "").InvolvedObject.Name)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, lab.RouterURL(h.public.Path), nil)
	require.NoError(t, err)
	request.Host = spec.Host
	response, err := lab.Do(request)
	require.NoError(t, err)
	assert.Equal(t, h.public.Code, response.Body)
}

func (h hostileTenants) callWithoutTrigger(t *testing.T) {
	caller := h.caller.For(t)
	assert.Equal(t, http.StatusForbidden, lab.Get(t, h.private).Status, "from outside")
	assert.Equal(t, http.StatusForbidden, caller.Send(http.MethodGet, lab.RouterURL(h.private)).Status, "from another tenant")
	assert.Equal(t, lab.Response{Status: http.StatusOK, Body: "private"},
		h.victim.For(t).CallerIn(h.public.Name).Send(http.MethodGet, lab.RouterURL(h.private)), "from its own namespace")
	assert.Equal(t, h.public.Code, caller.Send(http.MethodGet, lab.RouterURL(h.public.Path)).Body, "a trigger is for everybody")

	static := "/fission-function" + lab.Static(t).Serve(lab.Function{}).Path
	assert.Equal(t, http.StatusForbidden, caller.Send(http.MethodGet, lab.RouterURL(static)).Status, "a static namespace's")
}

func (h hostileTenants) connect(t *testing.T) {
	caller, neighbour := h.caller.For(t), h.victim.For(t).CallerIn(h.public.Name).Pod.Status.PodIP
	lab.Eventually(t, "the neighbour's function to be out of reach", func() error {
		if caller.Reaches(neighbour, "8888") {
			return errors.New("it accepts connections")
		}
		return nil
	})
	assert.False(t, caller.Reaches(neighbour, "8000"), "the neighbour's fetcher")
	for component, port := range map[string]string{"executor": "8888", "router": "8887", "storagesvc": "8893"} {
		assert.False(t, caller.Reaches(lab.ComponentPod(t, component).Status.PodIP, port), "port %s of the %s", port, component)
	}
	hostile := h.hostile.For(t)
	assert.True(t, caller.Reaches(hostile.CallerIn(hostile.Serve(lab.Function{}).Name).Pod.Status.PodIP, "8888"), "a function of its own namespace")
}

func storageURL(t *testing.T) string {
	t.Helper()
	storage, err := lab.Kube.CoreV1().Services(lab.FissionNamespace()).Get(t.Context(), "storagesvc", metav1.GetOptions{})
	require.NoError(t, err)
	return "http://" + storage.Spec.ClusterIP + "/v1/archive"
}

func (h hostileTenants) reachArchives(t *testing.T) {
	owner, caller := cli.ForArchives(t, lab.Managed(t)), h.caller.For(t)
	function, archive := owner.CreateLargeFunction()
	withID := func(id string) string { return storageURL(t) + "?id=" + url.QueryEscape(id) }
	assert.Equal(t, http.StatusForbidden, caller.Send(http.MethodGet, storageURL(t)).Status, "the list")
	assert.Equal(t, http.StatusForbidden, caller.Send(http.MethodDelete, withID("/fission/fission-functions/"+archive)).Status, "a deletion")
	assert.Equal(t, http.StatusForbidden, caller.Send(http.MethodGet, withID("/etc/passwd")).Status, "a file that is no archive")

	path := "/" + owner.Name + "/large"
	owner.Trigger("", fv1.HTTPTriggerSpec{RelativeURL: path, FunctionReference: lab.Ref(function)})
	lab.WaitServed(t, path, cli.LargeCode)
}

func isolatedBuild(t *testing.T) {
	c := cli.ForArchives(t, lab.Managed(t))
	env, path := c.CreateEnvironment(1, "--builder", lab.BuilderImage, "--buildcmd", "/build"), "/"+c.Name+"/built"
	c.Run("package", "create", "--name", "source", "--env", env, "--sourcearchive", c.ZipFile("one"))
	c.WaitBuild("source", fv1.BuildStatusSucceeded)
	c.Run("function", "create", "--name", "built", "--pkgname", "source")
	c.Run("httptrigger", "create", "--name", "built", "--function", "built", "--url", path)
	lab.WaitServed(t, path, "built: one")
}

func isolatedTriggers(t *testing.T) {
	c := cli.New(t, lab.Managed(t))
	r := cli.Recorder{User: c, FunctionName: c.Serve(lab.Function{Code: lab.Record, Executor: fv1.ExecutorTypeNewdeploy}).Name}
	c.Run("timetrigger", "create", "--name", "tick", "--function", r.FunctionName, "--cron", "@every 1s", "--method", "POST")
	r.WaitCalls(1, cli.IsTick)
	r.Subscribe()
}

func TestOurNetworkPoliciesOpenNothingThatADefaultDenyClosed(t *testing.T) {
	lab.Use(t, lab.Install{})
	lab.EnforceNetworkPolicy(t)
	ns := lab.Managed(t)
	caller, peer := ns.CallerIn(ns.Serve(lab.Function{}).Name), ns.CallerIn(ns.Serve(lab.Function{}).Name)
	router := lab.ComponentPod(t, "router").Status.PodIP
	waitReach := func(what string, want bool, ip, port string) {
		t.Helper()
		lab.Eventually(t, what, func() error {
			if caller.Reaches(ip, port) != want {
				return fmt.Errorf("that %s:%s accepts connections is %t", ip, port, !want)
			}
			return nil
		})
	}
	for namespace, target := range map[string]string{ns.Name: peer.Pod.Status.PodIP, lab.FissionNamespace(): router} {
		waitReach("the pod to be open at first", true, target, "8888")
		lab.Apply(t, fmt.Sprintf(
			"{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: %s, name: default-deny}, spec: {podSelector: {}, policyTypes: [Ingress]}}", namespace))
		remove := func() {
			lab.Run(t, "kubectl", "delete", "networkpolicy", "default-deny", "-n", namespace, "--ignore-not-found")
		}
		t.Cleanup(remove)
		waitReach("the default to close the pod", false, target, "8888")
		if namespace == lab.FissionNamespace() {
			injector := lab.Pods(t, namespace, "app.kubernetes.io/component=injector")[0].Status.PodIP
			waitReach("the injector's other port to close", false, injector, "8891")
			waitReach("the webhook to be open to the API server, which no selector matches", true, injector, "9443")
		}
		remove()
		waitReach("the pod to be open again", true, target, "8888")
	}
	waitReach("our policy to be back", false, lab.ComponentPod(t, "executor").Status.PodIP, "8888")
}

func TestSecurityAFunctionCannotReachTheExecutorWhereNetworkPolicyIsEnforced(t *testing.T) {
	lab.Use(t, lab.Install{})
	ns := lab.Managed(t)
	function := ns.Serve(lab.Function{})
	reaches := ns.CallerIn(function.Name).Reaches
	executor := lab.ComponentPod(t, "executor")
	const streamPort = "8890"
	require.True(t, reaches(executor.Status.PodIP, streamPort), "nothing is enforced yet")

	calls := lab.Steady(t, function.Path, function.Code)
	lab.EnforceNetworkPolicy(t)
	lab.Eventually(t, "its port to be closed", func() error {
		if reaches(executor.Status.PodIP, streamPort) {
			return errors.New("it is open")
		}
		return nil
	})
	assert.True(t, reaches(lab.ComponentPod(t, "router").Status.PodIP, "8888"), "the router")
	lab.Managed(t).Serve(lab.Function{})
	calls.RequireNoFailure(t)
}
