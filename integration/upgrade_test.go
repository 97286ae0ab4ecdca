package integration

import (
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"

	"nswatcher/integration/lab"
)

func TestUpgradeFromTheReleaseFailsNoCallAndKeepsEveryObject(t *testing.T) {
	lab.Use(t, lab.Install{Released: true})
	ns := lab.Managed(t)
	functions := []lab.Endpoint{ns.Serve(lab.Function{}), routingServe(ns), lab.Static(t).Serve(lab.Function{})}
	web := fv1.HTTPTriggerSpec{RelativeURL: functions[0].Path + "/web", CreateIngress: true, FunctionReference: lab.Ref(functions[0].Name)}
	ingress := routingWaitIngress(t, ns.Trigger("", web).Name, web.RelativeURL)
	objects := func() string {
		return lab.Run(t, "kubectl", "-n", ns.Name, "get", "serviceaccounts,roles,rolebindings", "-o", "jsonpath={.items[*].metadata.uid}")
	}
	before := objects()
	assert.NotEmpty(t, lab.Shards(t, lab.ComponentPod(t, "router"), ns.Name), "the release runs router shards")
	var traffic []*lab.Traffic
	for _, function := range functions {
		traffic = append(traffic, lab.Steady(t, function.Path, function.Code))
	}

	lab.Upgrade(t, lab.Install{})
	ns.Serve(lab.Function{Code: "a cold start afterwards"})
	for _, calls := range traffic {
		calls.RequireNoFailure(t)
	}
	ns.WaitReady()
	assert.Equal(t, before, objects())
	assert.Equal(t, ingress, routingWaitIngress(t, ingress.Name, web.RelativeURL))
	assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, "router"), ""))
}
