package integration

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
	lab.Use(t, lab.Install{})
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
	require.Zero(t, applyEnvironment(t, h.hostile, "{podspec: {containers: [], hostPID: true}}").ExitCode)
	assert.Len(t, checkRun(t).find("isolation", "warn"), 5)

	calls := lab.Steady(t, h.public.Path, h.public.Code)
	lab.Upgrade(t, lab.Install{Values: "isolation: strict"})
	lab.Eventually(t, "check to find nothing open", func() error {
		if open := checkRun(t, h.victim.Name).find("isolation", "warn"); len(open) > 0 {
			return fmt.Errorf("it finds %+v", open)
		}
		return nil
	})
	t.Run("with it", func(t *testing.T) {
		for name, scenario := range map[string]func(*testing.T){
			"no route is taken":             h.takeRoute,
			"no function without a trigger": h.callWithoutTrigger,
			"no pod leaves its confinement": h.askForTheHost,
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

	lab.Upgrade(t, lab.Install{})
	newFissionCLI(t, h.victim).waitObjects(0, "networkpolicies")
	lab.WaitServed(t, h.private, "private")
}

func (h hostileTenants) takeRoute(t *testing.T) {
	hostile, spec := h.hostile.For(t), routingTo(h.own, h.public.Path)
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

// applyEnvironment tries an Environment with more fields in its runtime, and stores nothing.
func applyEnvironment(t *testing.T, ns *lab.Namespace, runtime string) lab.Result {
	t.Helper()
	return applyDry(t, ns, "Environment", fmt.Sprintf("{version: 3, runtime: {image: %s, %s}", lab.EnvImage, runtime[1:]))
}

func applyDry(t *testing.T, ns *lab.Namespace, kind, spec string) lab.Result {
	t.Helper()
	return lab.Command{
		Args:  []string{"kubectl", "apply", "-n", ns.Name, "--dry-run=server", "-f", "-"},
		Stdin: fmt.Sprintf("apiVersion: fission.io/v1\nkind: %s\nmetadata: {name: tried}\nspec: %s\n", kind, spec),
	}.Try(t)
}

func (h hostileTenants) askForTheHost(t *testing.T) {
	lab.Eventually(t, "the policy to be in force", func() error {
		if applyEnvironment(t, h.hostile, "{podspec: {containers: [], hostPID: true}}").ExitCode == 0 {
			return errors.New("hostPID is accepted")
		}
		return nil
	})
	function := func(pod string) string {
		return fmt.Sprintf("{environment: {name: '', namespace: ''}, package: {}, InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {ExecutorType: container, MaxScale: 1}}, podspec: %s}", pod)
	}
	for pod, reason := range map[string]string{
		"{containers: [{name: c, securityContext: {privileged: true}}]}":                     "may not be privileged",
		"{containers: [], initContainers: [{name: c, securityContext: {privileged: true}}]}": "may not be privileged",
		"{containers: [], hostNetwork: true}":                                                "the host's namespaces",
		"{containers: [], volumes: [{name: root, hostPath: {path: /}}]}":                     "the host's paths",
		"{containers: [{name: c, ports: [{containerPort: 1, hostPort: 1}]}]}":                "the host's ports",
		"{containers: [], serviceAccountName: default}":                                      "another ServiceAccount",
		"{containers: [{name: c, securityContext: {capabilities: {add: [SYS_ADMIN]}}}]}":     "capabilities",
		"{containers: [], securityContext: {seccompProfile: {type: Unconfined}}}":            "lift its confinement",
		"{containers: [{name: c, livenessProbe: {httpGet: {host: other, port: 1}}}]}":        "another host",
	} {
		assert.Contains(t, applyEnvironment(t, h.hostile, "{podspec: "+pod+"}").Stderr, reason, "an Environment with %s", pod)
		assert.Contains(t, applyDry(t, h.hostile, "Function", function(pod)).Stderr, reason, "a Function with %s", pod)
	}
	assert.Contains(t, applyEnvironment(t, h.hostile, "{container: {name: c, securityContext: {privileged: true}}}").Stderr, "may not be privileged")
	assert.Contains(t, applyDry(t, h.hostile, "Package", "{environment: {name: e, namespace: "+h.victim.Name+"}}").Stderr, "of another namespace")

	harmless := "{containers: [{name: c, securityContext: {runAsNonRoot: true, capabilities: {drop: [ALL]}}}], nodeSelector: {disk: fast}}"
	assert.Empty(t, applyEnvironment(t, h.hostile, "{podspec: "+harmless+"}").Stderr)
	assert.Empty(t, applyDry(t, h.hostile, "Function", function(harmless)).Stderr)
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
	owner, caller := newArchiveCLI(t, lab.Managed(t)), h.caller.For(t)
	function, archive := owner.createLargeFunction()
	withID := func(id string) string { return storageURL(t) + "?id=" + url.QueryEscape(id) }
	assert.Equal(t, http.StatusForbidden, caller.Send(http.MethodGet, storageURL(t)).Status, "the list")
	assert.Equal(t, http.StatusForbidden, caller.Send(http.MethodDelete, withID("/fission/fission-functions/"+archive)).Status, "a deletion")
	assert.Equal(t, http.StatusForbidden, caller.Send(http.MethodGet, withID("/etc/passwd")).Status, "a file that is no archive")

	path := "/" + owner.Name + "/large"
	owner.Trigger("", fv1.HTTPTriggerSpec{RelativeURL: path, FunctionReference: lab.Ref(function)})
	lab.WaitServed(t, path, largeCode)
}

func isolatedBuild(t *testing.T) {
	c := newArchiveCLI(t, lab.Managed(t))
	env, path := c.createEnvironment(1, "--builder", lab.BuilderImage, "--buildcmd", "/build"), "/"+c.Name+"/built"
	c.run("package", "create", "--name", "source", "--env", env, "--sourcearchive", c.zipFile("one"))
	c.waitBuild("source", fv1.BuildStatusSucceeded)
	c.run("function", "create", "--name", "built", "--pkgname", "source")
	c.run("httptrigger", "create", "--name", "built", "--function", "built", "--url", path)
	lab.WaitServed(t, path, "built: one")
}

func isolatedTriggers(t *testing.T) {
	c := newFissionCLI(t, lab.Managed(t))
	r := recorder{c, c.Serve(lab.Function{Code: lab.Record, Executor: fv1.ExecutorTypeNewdeploy}).Name}
	c.run("timetrigger", "create", "--name", "tick", "--function", r.function, "--cron", "@every 1s", "--method", "POST")
	r.waitCalls(1, isTick)
	r.subscribe()
}

func TestOurNetworkPoliciesOpenNothingThatADefaultDenyClosed(t *testing.T) {
	lab.Use(t, lab.Install{Values: "isolate: {network: true}"})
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
