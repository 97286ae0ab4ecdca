package shared

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

// forExecutors runs a test for each executor type, in a namespace of its own.
func forExecutors(t *testing.T, executors []fv1.ExecutorType, test func(*testing.T, *lab.Namespace, fv1.ExecutorType)) {
	t.Helper()
	lab.Parallel(t)
	for _, executor := range executors {
		t.Run(string(executor), func(t *testing.T) {
			t.Parallel()
			test(t, lab.Managed(t), executor)
		})
	}
}

var (
	executorsWithCode = []fv1.ExecutorType{fv1.ExecutorTypePoolmgr, fv1.ExecutorTypeNewdeploy}
	allExecutors      = []fv1.ExecutorType{fv1.ExecutorTypePoolmgr, fv1.ExecutorTypeNewdeploy, fv1.ExecutorTypeContainer}
)

func setEnvironmentVariable(ns *lab.Namespace, value string) {
	name := ns.Kubectl("get", "environments", "-o", "jsonpath={.items[0].metadata.name}")
	ns.Kubectl("patch", "environment", name, "--type=merge", "-p", `{"spec":{"runtime":{"container":{"name":"","env":[{"name":"SETTING","value":"`+value+`"}]}}}}`)
}

func TestExecutorLetsOldPodsGoAfterUpdatesUnderTraffic(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	// With one caller too many for a pod, there would rightly be two.
	function := ns.Serve(lab.Function{Edit: func(f *fv1.Function) { f.Spec.RequestsPerPod = 10 }})
	calls := lab.Steady(t, function.Path, "")

	for version := range 12 {
		code := fmt.Sprint("version ", version)
		ns.SetCode(function.Name, code)
		lab.WaitServed(t, function.Path, code)
	}

	calls.RequireNoFailure(t)
	cli.New(t, ns).WaitObjects(1, "pods", "-l", "functionName")
}

func TestExecutorReplacesAPodOnlyForWhatTheFunctionCanNotice(t *testing.T) {
	forExecutors(t, allExecutors, func(t *testing.T, ns *lab.Namespace, executor fv1.ExecutorType) {
		c := cli.New(t, ns)
		c.PutSecret("settings", "secret 1")
		c.PutConfigMap("settings", "config 1")
		function := ns.Serve(lab.Function{Code: lab.Hold, Executor: executor})
		pods := podsOfFunction(t, ns, function)

		ns.Kubectl("label", "functions,environments,packages", "--all", "example.com/team=a")
		ns.Kubectl("annotate", "functions,environments,packages", "--all", "example.com/note=b")
		requirePodsStay(t, ns, "functionName", pods)
		assert.Contains(t, pods, lab.Get(t, function.Path).Body)

		reader := ns.Deploy(lab.Function{Code: lab.File, Executor: executor, Edit: func(f *fv1.Function) {
			f.Spec.Secrets = []fv1.SecretReference{{Namespace: ns.Name, Name: "settings"}}
			if executor != fv1.ExecutorTypeContainer { // There the Secret's variable would hide the ConfigMap's.
				f.Spec.ConfigMaps = []fv1.ConfigMapReference{{Namespace: ns.Name, Name: "settings"}}
			}
		}})
		awaitFile := func(path, text string) {
			t.Helper()
			lab.Eventually(t, text+" in "+path, func() error {
				reply, err := lab.Fetch(lab.RouterURL(reader.Path + "?path=" + path))
				if err == nil && !strings.Contains(reply.Body, text) {
					return fmt.Errorf("HTTP %d %.200q", reply.Status, reply.Body)
				}
				return err
			})
		}
		const variables = "/proc/self/environ"
		secret := "/secrets/" + ns.Name + "/settings/value"
		if executor == fv1.ExecutorTypeContainer {
			secret = variables
		}
		awaitFile(secret, "secret 1")
		ns.Kubectl("delete", "secret", "settings")
		c.PutSecret("settings", "secret 2")
		awaitFile(secret, "secret 2")
		assert.Equal(t, pods, podsOfFunction(t, ns, function), "the function that does not use the Secret")
		if executor == fv1.ExecutorTypeContainer {
			return
		}

		ns.Kubectl("delete", "function", function.Name)
		c.PutConfigMap("settings", "config 2")
		awaitFile("/configs/"+ns.Name+"/settings/value", "config 2")
		setEnvironmentVariable(ns, "changed")
		awaitFile(variables, "SETTING=changed")
		ns.SetCode(reader.Name, "new code")
		lab.WaitServed(t, reader.Path, "new code")
		waitPodsOfFunction(t, ns, reader, 1)
	})
}

func TestExecutorLetsAReplacedPodFinishItsCallsWithoutAGracePeriod(t *testing.T) {
	forExecutors(t, executorsWithCode, func(t *testing.T, ns *lab.Namespace, executor fv1.ExecutorType) {
		environment := ns.Environment("", func(e *fv1.Environment) {
			if e.Spec.TerminationGracePeriod = 0; executor != fv1.ExecutorTypePoolmgr {
				e.Spec.Poolsize = 0
			}
		})
		t.Cleanup(func() { // or the pods would outlive the test by a minute
			ns.Kubectl("delete", "functions,environments,deployments", "--all")
			ns.Kubectl("delete", "pods", "--all", "--now", "--wait=false")
		})
		function := ns.Serve(lab.Function{Code: lab.Gate, Executor: executor, Environment: environment.Name, Edit: func(f *fv1.Function) { f.Spec.FunctionTimeout = 110 }})
		old := lab.Pods(t, ns.Name, "functionName")[0]
		ended := make(chan error, 1)
		go func() { ended <- lab.Answers(function.Path+"?wait", http.StatusOK, "passed") }()
		lab.WaitQuery(t, fmt.Sprintf("nswatcher_tenant_calls_in_flight{tenant=%q} == 1", ns.Name))

		setEnvironmentVariable(ns, "changed")

		lab.Eventually(t, "an answer from the next pod", func() error {
			reply, err := lab.Fetch(lab.RouterURL(function.Path))
			if pods := lab.Pods(t, ns.Name, "functionName"); err == nil && !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.UID != old.UID && lab.IsReady(&p) }) {
				return fmt.Errorf("there is none; the last answer was %q", reply.Body)
			}
			return err
		})
		lab.Consistently(t, 5*time.Second, "the call to go on", func() error {
			if len(ended) > 0 {
				return fmt.Errorf("it has ended: %w", <-ended)
			}
			return nil
		})
		_, err := lab.Fetch("http://" + old.Status.PodIP + ":8888/?open")
		require.NoError(t, err)
		require.NoError(t, <-ended)
		waitPodsOfFunction(t, ns, function, 1)
		assert.NotContains(t, podsOfFunction(t, ns, function), old.Name)
	})
}

func TestExecutorRepairsWhatItMade(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	ns.Environment("", lab.Unschedulable)
	function := ns.Serve(lab.Function{Executor: fv1.ExecutorTypeContainer})
	nameOf := func(kind, selector string) string {
		return strings.TrimSpace(ns.Kubectl("get", kind, "-l", selector, "-o", "name"))
	}
	pool, own := nameOf("deployments", "executorType=poolmgr"), "functionName="+function.Name

	for _, damage := range []struct{ object, field, patch string }{
		{pool, ".spec.template.spec.containers[0].image", `[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"lab.local/absent:1"}]`},
		{nameOf("services", own), ".spec.ports[0].targetPort", `[{"op":"replace","path":"/spec/ports/0/targetPort","value":1}]`},
		{nameOf("hpa", own), ".spec.maxReplicas", `[{"op":"replace","path":"/spec/maxReplicas","value":7}]`},
		{nameOf("deployments", own), ".metadata.labels.executorType", `[{"op":"remove","path":"/metadata/labels/executorType"}]`},
	} {
		read := func() string {
			return ns.Kubectl("get", damage.object, "--ignore-not-found", "-o", "jsonpath={"+damage.field+"}")
		}
		want := read()
		require.NotEmpty(t, want)
		for _, command := range [][]string{{"patch", damage.object, "--type=json", "-p", damage.patch}, {"delete", damage.object, "--wait=false"}} {
			ns.Kubectl(command...)
			lab.Within(t, 15*time.Second, fmt.Sprint("the repair after ", command), func() error {
				if got := read(); got != want {
					return fmt.Errorf("%s is %q", damage.field, got)
				}
				return nil
			})
		}
	}

	lab.WaitServed(t, function.Path, function.Code)
	assert.Equal(t, corev1.EventTypeNormal, ns.WaitEvent("Repaired", path.Base(pool)).Type)
}
