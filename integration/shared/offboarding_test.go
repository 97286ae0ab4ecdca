package shared

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

func TestOffboardingRemovesWhatWeMadeAndLabellingAgainWorks(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	pooled, deployed := ns.Serve(lab.Function{}), ns.Serve(lab.Function{Executor: fv1.ExecutorTypeNewdeploy})
	path := "/" + ns.Name + "/ingress"
	ns.Trigger(ns.Name, fv1.HTTPTriggerSpec{RelativeURL: path, FunctionReference: lab.Ref(pooled.Name), CreateIngress: true, IngressConfig: fv1.IngressConfig{Path: path}})
	ingress := func() error {
		_, err := lab.Kube.NetworkingV1().Ingresses(lab.FissionNamespace()).Get(t.Context(), ns.Name, metav1.GetOptions{})
		return err
	}
	lab.Eventually(t, "the Ingress exists", ingress)
	ns.Kubectl("create", "service", "clusterip", "theirs", "--tcp=80")
	const usersObjects = "environments,functions,packages,httptriggers"
	before := ns.Kubectl("get", usersObjects, "-o", "yaml")

	ns.Unlabel()
	lab.WaitStatus(t, pooled.Path, http.StatusNotFound)
	lab.WaitClean(t, ns)
	ns.WaitEvent("Offboarded", "")
	lab.Eventually(t, "the workloads and the Ingress are gone", func() error {
		if left := strings.Fields(ns.Kubectl("get", "deployments,services,hpa,pods", "-o", "name")); len(left) != 1 || left[0] != "service/theirs" {
			return fmt.Errorf("left are %v", left)
		}
		if ingress() == nil {
			return fmt.Errorf("the Ingress %s is left", ns.Name)
		}
		return nil
	})
	assert.Equal(t, before, ns.Kubectl("get", usersObjects, "-o", "yaml"))

	ns.Label()
	ns.WaitReady()
	lab.WaitServed(t, pooled.Path, pooled.Code)
	lab.WaitServed(t, deployed.Path, deployed.Code)
}

func TestADeletedNamespaceIsLeftInPeaceAndItsSuccessorIsNew(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	old := ns.Serve(lab.Function{})
	firstTrace := lab.TraceID(ns.Condition(lab.Provisioned).Message)
	executor := lab.ComponentPod(t, "executor")
	logged := len(lab.Log(t, executor, lab.Sidecar))
	audit := lab.StartAudit(t)

	ns.Delete()
	assert.Empty(t, lab.FissionProcesses(ns.Name))
	for _, write := range audit.Writes(ns.Name, append(lab.RBAC, "namespaces")...) {
		assert.NotContains(t, write.User, "fission", "a write to a terminating namespace: %s", write)
	}
	for line := range strings.Lines(lab.Log(t, executor, lab.Sidecar)[logged:]) {
		if strings.Contains(line, `"namespace":"`+ns.Name+`"`) {
			assert.NotContains(t, line, `"level":"WARN"`)
		}
	}

	ns = lab.CreateNamespace(t, ns.Name, map[string]string{lab.ManagedLabel: "true"})
	ns.WaitReady()
	assert.NotEqual(t, firstTrace, lab.TraceID(ns.Condition(lab.Provisioned).Message))
	require.NoError(t, lab.Answers(old.Path, http.StatusNotFound, ""))
	ns.Serve(lab.Function{Name: old.Name, Code: "the successor"})
}
