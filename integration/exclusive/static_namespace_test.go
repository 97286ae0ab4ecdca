package exclusive

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

func TestOnboardingLeavesALabelledStaticNamespaceToTheHost(t *testing.T) {
	lab.Use(t, lab.Install{})
	ns := lab.Static(t)
	endpoint := ns.Serve(lab.Function{})
	before := lab.Snapshot(t, ns.Name, "functionName="+endpoint.Name)
	calls := lab.Steady(t, endpoint.Path, endpoint.Code)

	t.Cleanup(ns.Unlabel)
	ns.Label()
	ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "ServedByHost")
	ns.WaitReady()
	ns.Serve(lab.Function{})
	assert.NotContains(t, ns.Kubectl("get", "deployments,pods", "-o", "jsonpath={.items[*].metadata.annotations.executorInstanceId}"), "nswatcher")

	ns.Unlabel()
	ns.WaitCondition(lab.Provisioned, "", "")
	calls.RequireNoFailure(t)
	assert.Equal(t, before, lab.Snapshot(t, ns.Name, "functionName="+endpoint.Name))
}
