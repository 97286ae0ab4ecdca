package fission127

import (
	"errors"
	"fmt"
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

// The checks here run in TestVersion127.

// fieldOf reads a JSONPath of "kind/name", and is empty if there is no such object.
func fieldOf(t *testing.T, namespace, object, path string) string {
	t.Helper()
	return lab.Run(t, "kubectl", "get", object, "-n", namespace, "--ignore-not-found", "-o", "jsonpath={"+path+"}")
}

func uidOf(t *testing.T, namespace, object string) string {
	t.Helper()
	return fieldOf(t, namespace, object, ".metadata.uid")
}

func waitTenantReady(t *testing.T, name string) {
	t.Helper()
	lab.Run(t, "kubectl", "wait", "fissiontenant/"+name, "--for", "create", "--timeout", lab.Timeout.String())
	lab.Run(t, "kubectl", "wait", "fissiontenant/"+name, "--for", "condition=Ready", "--timeout", lab.Timeout.String())
}

func waitNoTenant(t *testing.T, name string) {
	t.Helper()
	lab.Run(t, "kubectl", "wait", "fissiontenant/"+name, "--for", "delete", "--timeout", lab.Timeout.String())
}

func checkTenantLifeCycle(t *testing.T) {
	ns := lab.NewNamespace(t)
	pooled, deployed := ns.Deploy(lab.Function{}), ns.Deploy(lab.Function{Executor: fv1.ExecutorTypeNewdeploy})
	requireServed := func() {
		t.Helper()
		ns.WaitReady()
		lab.WaitServed(t, pooled.Path, pooled.Code)
		lab.WaitServed(t, deployed.Path, deployed.Code)
	}
	ns.Label()
	requireServed()
	for _, reason := range []string{"NamespaceSeen", "TenantCreated", "Provisioned", "Ready"} {
		ns.WaitEvent(reason, "")
	}
	lab.WaitTrace(t, ns.OnboardingTrace(), "onboard", "ensure tenant", "ready")
	assert.Regexp(t, ns.Name+` +True +Ready +\w+ +2 +<none>`, lab.Run(t, "nswatcher", "status", ns.Name))
	lab.Run(t, "nswatcher", "check", ns.Name)
	lab.Run(t, "kubectl", "auth", "can-i", "watch", "pods", "-n", ns.Name, "--as", lab.Account(lab.FissionNamespace(), "fission-kubewatcher"))

	warm := lab.Snapshot(t, ns.Name, "functionName")
	ns.Unlabel()
	ns.WaitCondition(lab.Provisioned, corev1.ConditionFalse, "Offboarding")
	ns.Label()
	requireServed()
	assert.Subset(t, lab.Snapshot(t, ns.Name, "functionName"), warm, "a label that is back in time loses no pod")

	offboard := func() {
		t.Helper()
		ns.Unlabel()
		ns.WaitCondition(lab.Provisioned, "", "")
		assert.Empty(t, uidOf(t, ns.Name, "fissiontenant/"+ns.Name))
		lab.Eventually(t, "all that was made to go", func() error {
			if left := lab.Run(t, "kubectl", "get", "deployments,pods,services,hpa,roles,rolebindings,secrets", "-n", ns.Name, "-o", "name", "-l", "!nswatcher.fission.io/parked-pool"); left != "" {
				return errors.New(left)
			}
			return nil
		})
		for _, function := range []lab.Endpoint{pooled, deployed} {
			assert.NotEmpty(t, uidOf(t, ns.Name, "function/"+function.Name))
			assert.Empty(t, fieldOf(t, ns.Name, "function/"+function.Name, ".metadata.finalizers"))
		}
	}
	offboard()
	ns.Label()
	requireServed()
	offboard()
	// An executor that is still retrying a Function does this.
	lab.Run(t, "kubectl", "patch", "function", deployed.Name, "-n", ns.Name, "--type", "merge", "-p", `{"metadata":{"finalizers":["fission.io/function-cleanup"]}}`)
	ns.Delete()
}

func checkTenantDrift(t *testing.T) {
	ns := lab.Managed(t)
	for _, drift := range []struct {
		object string
		change []string
	}{
		{"RoleBinding/fission-executor-workload", []string{"delete"}},
		{"RoleBinding/fission-fetcher", []string{"patch", "--type", "merge", "-p", `{"subjects":null}`}},
		{"RoleBinding/fission-builder", []string{"patch", "--type", "merge", "-p", `{"metadata":{"labels":null}}`}},
		{"ServiceAccount/fission-fetcher", []string{"delete"}},
		{"FissionTenant/" + ns.Name, []string{"delete", "--wait=false"}},
		{"Secret/fission-internal-auth-keys", []string{"delete"}},
	} {
		before := uidOf(t, ns.Name, drift.object)
		require.NotEmpty(t, before, drift.object)
		lab.Run(t, append(append([]string{"kubectl"}, drift.change...), drift.object, "-n", ns.Name)...)
		ns.WaitEvent("Repaired", drift.object+",")
		lab.Eventually(t, "a new "+drift.object, func() error {
			if now := uidOf(t, ns.Name, drift.object); now == "" || now == before {
				return fmt.Errorf("its UID is %q", now)
			}
			return nil
		})
		waitTenantReady(t, ns.Name)
	}
	ns.WaitReady()
	ns.Serve(lab.Function{})

	audit := lab.StartAudit(t)
	version := fieldOf(t, ns.Name, "fissiontenant/"+ns.Name, ".metadata.resourceVersion")
	ns.Annotate("nswatcher.fission.io/poke", "1")
	lab.Consistently(t, 3*time.Second, "nobody fights over the tenant", func() error {
		if now := fieldOf(t, ns.Name, "fissiontenant/"+ns.Name, ".metadata.resourceVersion"); now != version {
			return fmt.Errorf("its version went from %s to %s", version, now)
		}
		return nil
	})
	assert.Empty(t, audit.Writes(ns.Name, "rolebindings", "roles"))
}

func checkTenantDeletion(t *testing.T) {
	ns := lab.Managed(t)
	function := ns.Serve(lab.Function{Executor: fv1.ExecutorTypeNewdeploy})
	require.Contains(t, fieldOf(t, ns.Name, "function/"+function.Name, ".metadata.finalizers"), "fission.io/function-cleanup")
	ns.Delete()

	reborn := lab.CreateNamespace(t, ns.Name, map[string]string{lab.ManagedLabel: "true"})
	reborn.WaitReady()
	assert.Equal(t, string(reborn.Get().UID), fieldOf(t, ns.Name, "fissiontenant/"+ns.Name, ".metadata.ownerReferences[0].uid"))
	reborn.Delete()
	waitNoTenant(t, ns.Name)
}

func checkOthersTenants(t *testing.T) {
	tenantFor := func(name, namespace string) string {
		return fmt.Sprintf("{apiVersion: fission.io/v1, kind: FissionTenant, metadata: {name: %s}, spec: {namespace: %s}}", name, namespace)
	}

	// Another's tenant is used, and is left exactly as it was, with its workloads.
	ns := lab.NewNamespace(t)
	theirs := "by-hand-" + ns.Name
	lab.Apply(t, "---\n"+tenantFor(theirs, ns.Name))
	waitTenantReady(t, theirs)
	version := fieldOf(t, ns.Name, "fissiontenant/"+theirs, ".metadata.resourceVersion")
	ns.Label()
	ns.WaitReady()
	function := ns.Serve(lab.Function{})
	warm := lab.Snapshot(t, ns.Name, "functionName")
	ns.Unlabel()
	ns.WaitCondition(lab.Provisioned, "", "")
	assert.Equal(t, version, fieldOf(t, ns.Name, "fissiontenant/"+theirs, ".metadata.resourceVersion"))
	assert.Empty(t, uidOf(t, ns.Name, "fissiontenant/"+ns.Name))
	assert.Subset(t, lab.Snapshot(t, ns.Name, "functionName"), warm)
	require.NoError(t, lab.Answers(function.Path, 200, function.Code))
	lab.Run(t, "kubectl", "delete", "functions", "--all", "-n", ns.Name)

	// Ours is handed over if Fission's own label asks for one too.
	both := lab.Managed(t)
	tenant := uidOf(t, both.Name, "fissiontenant/"+both.Name)
	both.SetLabel(fissionsOwnLabel, "true")
	both.Unlabel()
	both.WaitEvent("TenantHandedOver", both.Name)
	both.WaitCondition(lab.Provisioned, "", "")
	assert.Equal(t, tenant, uidOf(t, both.Name, "fissiontenant/"+both.Name))
	assert.NotEmpty(t, uidOf(t, both.Name, "serviceaccount/fission-fetcher"))
	assert.Empty(t, fieldOf(t, both.Name, "fissiontenant/"+both.Name, ".metadata.labels"))

	// A tenant with our name, for another namespace, is reported. Another's RoleBinding with Fission's name is kept.
	clash := lab.NewNamespace(t)
	lab.Run(t, "kubectl", "create", "rolebinding", "fission-fetcher", "-n", clash.Name, "--clusterrole", "view", "--user", "someone")
	binding := uidOf(t, clash.Name, "rolebinding/fission-fetcher")
	lab.Apply(t, "---\n"+tenantFor(clash.Name, "elsewhere"))
	clash.Label()
	clash.WaitCondition(lab.Ready, corev1.ConditionFalse, "TenantConflict")
	lab.Run(t, "kubectl", "delete", "fissiontenant", clash.Name, "--wait=false")
	clash.WaitReady()
	assert.Equal(t, binding, uidOf(t, clash.Name, "rolebinding/fission-fetcher"))
}

func checkBlockedTenant(t *testing.T) {
	ns := lab.NewNamespace(t)
	lab.Run(t, "kubectl", "create", "quota", "none", "-n", ns.Name, "--hard", "count/secrets=0")
	lab.Run(t, "kubectl", "wait", "quota/none", "-n", ns.Name, "--for", "jsonpath={.status.used}", "--timeout", lab.Timeout.String())
	ns.Label()
	lab.Eventually(t, "Fission's own reason", func() error {
		if ready := ns.Condition(lab.Ready); ready.Reason != "TenantNotReady" || !strings.Contains(ready.Message, "exceeded quota") {
			return fmt.Errorf("%s: %s", ready.Reason, ready.Message)
		}
		return nil
	})
	require.NoError(t, lab.Kube.CoreV1().ResourceQuotas(ns.Name).Delete(t.Context(), "none", metav1.DeleteOptions{}))
	ns.WaitReady()
}
