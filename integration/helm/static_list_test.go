package helm

import (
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
	lab.RequireOneExecutor(t, ns.Name)

	ns.Label()
	ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "ServedByHost")
	lab.Upgrade(t, lab.Install{})
	ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "Provisioned")
	ns.WaitReady()
	lab.WaitServed(t, function.Path, function.Code)
	require.Len(t, lab.Shards(t, lab.ComponentPod(t, "executor"), ns.Name), 1)

	// From here on the fetcher's account is ours, as in a namespace that never was static.
	ns.Kubectl("delete", "--wait=false", "serviceaccount/fission-fetcher")
	ns.WaitEvent("Repaired", "fission-fetcher")

	lab.Upgrade(t, listed)
	ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "ServedByHost")
	lab.WaitServed(t, function.Path, function.Code)
	warm := lab.Snapshot(t, ns.Name, lab.Warm)
	ns.Unlabel()
	assert.NotContains(t, ns.WaitEvent("Offboarding", "its function pods stay").Message, "pods and nswatcher's objects are removed")
	ns.WaitEvent("Offboarded", "")
	require.NoError(t, lab.HasObjects(t.Context(), ns.Name, nil))
	assert.Equal(t, warm, lab.Snapshot(t, ns.Name, lab.Warm), "the host's pods are not ours to remove")
	ns.Serve(lab.Function{Code: "a cold start by the host"})
	lab.Dirty(t) // Fission's list names a namespace that is about to go.
}
