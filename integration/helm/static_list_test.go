package helm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

func TestMigrationFromTheStaticListAndBack(t *testing.T) {
	lab.Use(t, lab.Install{})
	ns := lab.NewNamespace(t)
	listed := lab.Install{FissionValues: "additionalFissionNamespaces: [static, " + ns.Name + "]"}
	lab.Upgrade(t, listed)
	function := ns.Serve(lab.Function{})

	ns.Label()
	ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "ServedByHost")
	lab.Upgrade(t, lab.Install{})
	ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "Provisioned")
	ns.WaitReady()
	lab.WaitServed(t, function.Path, function.Code)
	awaitExecutor(t, ns, true)

	// From here on the fetcher's account is ours, as in a namespace that never was static.
	ns.Kubectl("delete", "--wait=false", "serviceaccount/fission-fetcher")
	ns.WaitEvent("Repaired", "fission-fetcher")

	lab.Upgrade(t, listed)
	ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "ServedByHost")
	lab.WaitServed(t, function.Path, function.Code)
	awaitExecutor(t, ns, false)
	warm := lab.Snapshot(t, ns.Name, lab.Warm)
	ns.Unlabel()
	assert.NotContains(t, ns.WaitEvent("Offboarding", "its function pods stay").Message, "pods and nswatcher's objects are removed")
	ns.WaitEvent("Offboarded", "")
	require.NoError(t, lab.HasObjects(t.Context(), ns.Name, nil))
	assert.Equal(t, warm, lab.Snapshot(t, ns.Name, lab.Warm), "the host's pods are not ours to remove")
	ns.Serve(lab.Function{Code: "a cold start by the host"})
	lab.Dirty(t) // Fission's list names a namespace that is about to go.
}

// awaitExecutor waits until the namespace's pools and specialized pods are all ours, or all those of Fission's executor.
func awaitExecutor(t *testing.T, ns *lab.Namespace, ours bool) {
	t.Helper()
	lab.Eventually(t, "one executor's objects alone", func() error {
		owners := strings.Fields(ns.Kubectl("get", "deployments,pods", "-o", "jsonpath={.items[*].metadata.annotations.executorInstanceId}"))
		if len(owners) == 0 || slices.ContainsFunc(owners, func(owner string) bool { return (owner == "nswatcher") != ours }) {
			return fmt.Errorf("they belong to %v", owners)
		}
		return nil
	})
}
