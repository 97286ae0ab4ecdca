package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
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
	lifeKubectl(t, ns, "create", "service", "clusterip", "theirs", "--tcp=80")
	const usersObjects = "environments,functions,packages,httptriggers"
	before := lifeKubectl(t, ns, "get", usersObjects, "-o", "yaml")

	ns.Unlabel()
	lab.WaitStatus(t, pooled.Path, http.StatusNotFound)
	lifeWaitClean(t, ns)
	ns.WaitEvent("Offboarded", "")
	lab.Eventually(t, "the workloads and the Ingress are gone", func() error {
		if left := strings.Fields(lifeKubectl(t, ns, "get", "deployments,services,hpa,pods", "-o", "name")); len(left) != 1 || left[0] != "service/theirs" {
			return fmt.Errorf("left are %v", left)
		}
		if ingress() == nil {
			return fmt.Errorf("the Ingress %s is left", ns.Name)
		}
		return nil
	})
	assert.Equal(t, before, lifeKubectl(t, ns, "get", usersObjects, "-o", "yaml"))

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
	assert.Empty(t, lifeProcesses("", ns.Name))
	for _, write := range audit.Writes(ns.Name, append(lifeRBAC, "namespaces")...) {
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

func TestGraceAndPauseKeepServing(t *testing.T) {
	const values = `
offboarding: {gracePeriod: 1h, pauseCount: 3}
accounts: {imagePullSecrets: [registry], annotations: {cloud.example/identity: tenant}}
`
	lab.Use(t, lab.Install{Values: values})
	served, others := lab.Managed(t), []*lab.Namespace{lab.Managed(t), lab.Managed(t)}
	function := served.Serve(lab.Function{})

	t.Run("both accounts get the chart's values", func(t *testing.T) {
		for _, name := range []string{"fission-fetcher", "fission-builder"} {
			account, err := lab.Kube.CoreV1().ServiceAccounts(served.Name).Get(t.Context(), name, metav1.GetOptions{})
			require.NoError(t, err)
			assert.Equal(t, []corev1.LocalObjectReference{{Name: "registry"}}, account.ImagePullSecrets)
			assert.Equal(t, "tenant", account.Annotations["cloud.example/identity"])
		}
	})

	t.Run("a label that is back in time loses no warm pod", func(t *testing.T) {
		ns := served.For(t)
		warm := lab.Snapshot(t, ns.Name, lifeWarm)
		require.NotEmpty(t, warm)
		ns.Unlabel()
		ns.WaitCondition(lab.Ready, corev1.ConditionFalse, "Offboarding")
		require.NoError(t, lab.Answers(function.Path, http.StatusNotFound, ""))
		ns.Label()
		ns.WaitReady()
		require.NoError(t, lab.Answers(function.Path, http.StatusOK, function.Code))
		assert.Equal(t, warm, lab.Snapshot(t, ns.Name, lifeWarm))
	})

	t.Run("six namespaces with copies of a tenant's objects do not trip the pause", func(t *testing.T) {
		requireCopiesAreIgnored(t, served.For(t))
	})

	lab.Upgrade(t, lab.Install{Values: values + "selector: fission.io/manged=true\n"})
	for _, ns := range append(others, served) {
		assert.Contains(t, ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "OffboardingPaused").Message, "kubectl annotate namespace "+ns.Name)
		assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent("OffboardingPaused", "").Type)
	}
	lab.WaitServed(t, function.Path, function.Code)

	for _, ns := range others {
		ns.Annotate("nswatcher.fission.io/offboard", "confirmed")
		ns.WaitCondition(lab.Provisioned, corev1.ConditionFalse, "Offboarding")
	}
	lab.Consistently(t, 2*time.Second, "the one that nobody confirmed is still served", func() error {
		return lab.Answers(function.Path, http.StatusOK, function.Code)
	})
	served.WaitReady()
}

func TestMigrationFromTheStaticListAndBack(t *testing.T) {
	lab.Use(t, lab.Install{})
	ns := lab.NewNamespace(t)
	listed := lab.Install{FissionValues: "additionalFissionNamespaces: [static, " + ns.Name + "]"}
	lab.Upgrade(t, listed)
	function := ns.Serve(lab.Function{})
	lifeOneExecutor(t, ns.Name)

	ns.Label()
	ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "ServedByHost")
	lab.Upgrade(t, lab.Install{})
	ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "Provisioned")
	ns.WaitReady()
	lab.WaitServed(t, function.Path, function.Code)
	require.Len(t, lab.Shards(t, lab.ComponentPod(t, "executor"), ns.Name), 1)

	// From here on the fetcher's account is ours, as in a namespace that never was static.
	lifeKubectl(t, ns, "delete", "--wait=false", "serviceaccount/fission-fetcher")
	ns.WaitEvent("Repaired", "fission-fetcher")

	lab.Upgrade(t, listed)
	ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "ServedByHost")
	lab.WaitServed(t, function.Path, function.Code)
	warm := lab.Snapshot(t, ns.Name, lifeWarm)
	ns.Unlabel()
	assert.NotContains(t, ns.WaitEvent("Offboarding", "its function pods stay").Message, "pods and nswatcher's objects are removed")
	ns.WaitEvent("Offboarded", "")
	require.NoError(t, lifeHas(t.Context(), ns.Name, nil))
	assert.Equal(t, warm, lab.Snapshot(t, ns.Name, lifeWarm), "the host's pods are not ours to remove")
	ns.Serve(lab.Function{Code: "a cold start by the host"})
	lab.Dirty(t) // Fission's list names a namespace that is about to go.
}
