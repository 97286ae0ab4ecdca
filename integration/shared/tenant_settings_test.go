package shared

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/routing"
)

const (
	settingsMaxInFlight = "nswatcher.fission.io/max-in-flight"
	settingsMemoryCap   = "nswatcher.fission.io/memory-cap"
	settingsSuspended   = "nswatcher.fission.io/suspended"
)

func TestSettingsLimitOneTenantsCalls(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	function := ns.Serve(routing.Holder)
	release := routing.HoldCalls(t, ns, function, 3)

	ns.Annotate(settingsMaxInFlight, "2")
	lab.WaitStatus(t, function.Path, http.StatusTooManyRequests)
	refusal, err := lab.ForwardToRouter(t).Fetch("/fission-function" + function.Path)
	require.NoError(t, err)
	routing.RequireLimited(t, refusal, 2)

	ns.Annotate(settingsMaxInFlight, "many")
	ns.Annotate(settingsMemoryCap, "256")
	for _, key := range []string{settingsMaxInFlight, settingsMemoryCap} {
		assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent("AnnotationRefused", key).Type)
	}
	routing.RequireLimited(t, lab.Get(t, function.Path), 2)

	ns.Annotate(settingsMaxInFlight, "4")
	lab.WaitServed(t, function.Path, "")
	release()
	assert.Empty(t, ns.Events("ShardOverMemoryCap"))
}

func TestSettingsSuspendOneTenant(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	c := cli.New(t, ns)
	r := c.CreateRecorder()
	path, router := c.FunctionPath(r.FunctionName), lab.ForwardToRouter(t)
	c.Run("timetrigger", "create", "--name", "tick", "--function", r.FunctionName, "--cron", "@every 1s", "--method", "POST")
	r.WaitCalls(1, cli.IsTick)
	objects := func() string {
		return ns.Kubectl("get", "serviceaccounts,roles,rolebindings,deployments,services,functions,timetriggers", "-o", "jsonpath={.items[*].metadata.uid}")
	}
	before := objects()

	ns.Annotate(settingsSuspended+"-reason", "the bill is unpaid")
	ns.Annotate(settingsSuspended, "true")
	assert.Contains(t, ns.WaitCondition(lab.Ready, corev1.ConditionFalse, "Suspended").Message, "the bill is unpaid")
	const refusal = "nswatcher: This namespace is suspended: the bill is unpaid.\n"
	require.NoError(t, router.Answers(path, http.StatusServiceUnavailable, refusal))

	c.WaitObjects(0, "pods")
	ns.Annotate(settingsSuspended, "no more")
	assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent("AnnotationRefused", settingsSuspended).Type)
	// This is longer than the lab's grace period for offboarding.
	lab.Consistently(t, 5*time.Second, "the suspension to hold", func() error {
		require.Empty(t, lab.Pods(t, ns.Name, ""), "a tick has started a pod")
		return router.Answers(path, http.StatusServiceUnavailable, refusal)
	})
	assert.Equal(t, before, objects())

	ns.Kubectl("annotate", "namespace", ns.Name, settingsSuspended+"-")
	ns.WaitReady()
	require.NoError(t, router.Answers(path, http.StatusOK, "recorded"))
	r.WaitCalls(1, cli.IsTick)
	assert.Equal(t, before, objects())
}
