package fission127

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/manifest"
	"nswatcher/integration/lab/routing"
)

// This file sorts after versions_test.go, so that Fission 1.27 is already installed.
func TestFissionSeesItsTenantsAsTheyAre(t *testing.T) {
	lab.Use(t, lab.Install{Fission: "1.27", FissionValues: "gatewayAPI: {enabled: true}"})
	manifest.ServeKind(t, schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "httproutes"}, "HTTPRoute", "Namespaced")
	lab.SideBySide(t, "side by side", map[string]func(*testing.T){
		"suspension and offboarding": checkStoppedTenant,
		"a suspended team's pods":    checkSuspendedPods,
		"no tenant":                  checkOutsidersTrigger,
		"changed poolmgr":            func(t *testing.T) { checkChangedInputs(t, fv1.ExecutorTypePoolmgr) },
		"changed newdeploy":          func(t *testing.T) { checkChangedInputs(t, fv1.ExecutorTypeNewdeploy) },
		"HTTPRoutes":                 checkTenantHTTPRoutes,
	})
	t.Run("a restart of the router's sidecar", checkSidecarRestart)
	t.Run("an uninstall during a suspension", checkUninstallResumes)
}

func checkStoppedTenant(t *testing.T) {
	c := cli.New(t, lab.Managed(t))
	stream := c.StartStream(fv1.ExecutorTypeNewdeploy)
	function := c.Serve(lab.Function{Executor: fv1.ExecutorTypeNewdeploy})
	c.Run("timetrigger", "create", "--name", "tick", "--function", function.Name, "--cron", "@every 1s")
	// The timer logs each tick, whether or not a function is there to take it.
	ticks := func() int {
		return strings.Count(lab.Log(t, lab.ComponentPod(t, "timer"), "timer"), c.FunctionPath(function.Name))
	}
	requireRunning := func() {
		t.Helper()
		c.WaitReady()
		lab.WaitServed(t, function.Path, function.Code)
		stream.WaitFlowing()
		before := ticks()
		lab.Eventually(t, "a tick", func() error {
			if ticks() == before {
				return errors.New("the timer has logged none")
			}
			return nil
		})
	}
	requireStopped := func() {
		t.Helper()
		lab.WaitStatus(t, function.Path, http.StatusNotFound)
		stream.WaitStalled(2 * time.Second)
		before := ticks()
		lab.Consistently(t, 3*time.Second, "the timer has stopped", func() error {
			if more := ticks() - before; more > 0 {
				return fmt.Errorf("it has logged %d more ticks", more)
			}
			return nil
		})
	}

	requireRunning()
	c.Annotate(suspended, "true")
	c.WaitCondition(lab.Ready, corev1.ConditionFalse, "Suspended")
	requireStopped()
	c.Annotate(suspended, "false")
	requireRunning()

	c.Unlabel()
	c.WaitCondition(lab.Provisioned, "", "")
	requireStopped()
	c.Label()
	requireRunning()
	stream.RequireNoLoss()
}

func checkOutsidersTrigger(t *testing.T) {
	tenant, outsider := lab.Managed(t), lab.NewNamespace(t)
	function, theirs := routing.Serve(tenant), outsider.Deploy(lab.Function{Executor: fv1.ExecutorTypeContainer})
	tenant.Trigger("", fv1.HTTPTriggerSpec{Prefix: new(function.Path + "/"), FunctionReference: lab.Ref(function.Name)})
	outsider.Trigger("", routing.To(theirs, function.Path+"/cart"))

	// The router loads triggers in order, so it has had its chance to load the outsider's.
	tenant.Trigger("", routing.To(function, function.Path+"-later"))
	lab.WaitServed(t, function.Path+"-later", tenant.Name)
	lab.Consistently(t, time.Second, "the outsider gets no request", func() error {
		return errors.Join(lab.Answers(function.Path+"/cart", http.StatusOK, tenant.Name), lab.Answers(theirs.Path, http.StatusNotFound, ""))
	})
}

func checkChangedInputs(t *testing.T, executor fv1.ExecutorType) {
	c := cli.New(t, lab.Managed(t))
	c.PutSecret("input", "first")
	c.PutConfigMap("input", "first")
	environment := c.Environment("", func(e *fv1.Environment) {
		if executor == fv1.ExecutorTypeNewdeploy {
			e.Spec.Poolsize = 0
		}
	})
	function := c.Deploy(lab.Function{Code: lab.File, Executor: executor, Environment: environment.Name, Edit: func(f *fv1.Function) {
		f.Spec.Secrets = []fv1.SecretReference{{Namespace: c.Name, Name: "input"}}
		f.Spec.ConfigMaps = []fv1.ConfigMapReference{{Namespace: c.Name, Name: "input"}}
	}})
	secret, configMap := function.Path+"?path=/secrets/"+c.Name+"/input/value", function.Path+"?path=/configs/"+c.Name+"/input/value"
	lab.WaitServed(t, secret, "first")
	lab.WaitServed(t, configMap, "first")

	c.PutSecret("input", "second")
	lab.WaitServed(t, secret, "second")
	c.WaitEvent("PodsRefreshed", "Secret/input")
	c.PutConfigMap("input", "second")
	lab.WaitServed(t, configMap, "second")

	c.Kubectl("patch", "environment", environment.Name, "--type", "merge",
		"-p", fmt.Sprintf(`{"spec":{"runtime":{"image":%q}}}`, retagged(t, lab.EnvImage, c.Name)))
	lab.Eventually(t, "only pods of the changed Environment to serve", func() error {
		if err := lab.Answers(secret, http.StatusOK, "second"); err != nil {
			return err
		}
		for _, pod := range lab.Pods(t, c.Name, "functionName="+function.Name) {
			if slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Image == lab.EnvImage }) {
				return fmt.Errorf("pod %s has the old image", pod.Name)
			}
		}
		return nil
	})
}

func retagged(t *testing.T, image, tag string) string {
	t.Helper()
	repository, _, _ := strings.Cut(image, ":")
	lab.TagImage(t, image, repository+":"+tag)
	return repository + ":" + tag
}

func checkTenantHTTPRoutes(t *testing.T) {
	owner, other := lab.Managed(t), lab.Managed(t)
	name := owner.Name
	route := "httproute/" + name
	setPath := func(ns *lab.Namespace, path string) {
		ns.Kubectl("patch", "httptrigger", name, "--type", "merge",
			"-p", fmt.Sprintf(`{"spec":{"routeConfig":{"provider":"gateway","path":%q,"gateway":{"parentRefs":[{"name":"g"}]}}}}`, path))
	}
	pathIs := func(want string) func() error {
		return func() error {
			if path := fieldOf(t, lab.FissionNamespace(), route, "..path.value"); path != want {
				return fmt.Errorf("its path is %q", path)
			}
			return nil
		}
	}
	owner.Trigger(name, fv1.HTTPTriggerSpec{RelativeURL: "/" + name, FunctionReference: lab.Ref("f")})
	setPath(owner, "/first")
	lab.Eventually(t, "the HTTPRoute", pathIs("/first"))
	uid := uidOf(t, lab.FissionNamespace(), route)

	function := routing.Serve(other)
	other.Trigger(name, routing.To(function, "/"+other.Name))
	lab.WaitServed(t, "/"+other.Name, other.Name)
	lab.Consistently(t, time.Second, "a namesake with no HTTPRoute deletes none", pathIs("/first"))
	setPath(other, "/taken")
	lab.Consistently(t, 2*time.Second, "a namesake changes nothing", pathIs("/first"))
	routing.Delete(t, other, name)
	lab.WaitStatus(t, "/"+other.Name, http.StatusNotFound)

	setPath(owner, "/moved")
	lab.Eventually(t, "the HTTPRoute to follow its own trigger", pathIs("/moved"))
	assert.Equal(t, uid, uidOf(t, lab.FissionNamespace(), route))
	routing.Delete(t, owner, name)
	lab.Eventually(t, "the HTTPRoute to go with its own trigger", pathIs(""))
}

func checkSidecarRestart(t *testing.T) {
	ns := lab.Managed(t)
	function := routing.Serve(ns)
	doomed := ns.Trigger("", routing.To(function, function.Path+"/doomed"))
	lab.WaitServed(t, doomed.Spec.RelativeURL, ns.Name)
	router := lab.ComponentPod(t, "router")
	process := lab.Processes(t, router, "router")[0]

	// Calls go to the pod, because the Service drops a pod while one of its containers restarts.
	answers := func() error {
		reply, err := lab.Fetch("http://" + router.Status.PodIP + ":8888" + function.Path)
		if err == nil && reply.Body != ns.Name {
			return fmt.Errorf("HTTP %d %s", reply.Status, reply.Body)
		}
		return err
	}
	lab.KillSidecars(t, "router")
	routing.Delete(t, ns, doomed.Name)
	added := ns.Trigger("", routing.To(function, function.Path+"/added"))
	lab.Eventually(t, "a trigger that was made meanwhile", func() error {
		require.NoError(t, answers())
		return lab.Answers(added.Spec.RelativeURL, http.StatusOK, ns.Name)
	})
	lab.WaitStatus(t, doomed.Spec.RelativeURL, http.StatusNotFound)
	assert.True(t, process.Alive(), "Fission's router was restarted")
}
