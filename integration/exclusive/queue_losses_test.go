package exclusive

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/faults"
	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/routing"
)

func TestTheEmergencyExitLosesNothing(t *testing.T) {
	lab.Use(t, lab.Install{})
	patchRouter := func(patch string) {
		lab.Kubectl(t, "patch", "deployment/router", "-p", patch)
		lab.Settle(t)
	}
	t.Cleanup(func() { patchRouter(faults.OptIn) })
	c, rival := cli.New(t, lab.Managed(t)), lab.Managed(t)
	function, rivals := routing.Serve(c.Namespace), routing.Serve(rival)

	// The rival's trigger is the older object, and the more specific one, but it has had its route for less time.
	edited := rival.Trigger("", routing.To(rivals, rivals.Path+"/before"))
	lab.WaitServed(t, edited.Spec.RelativeURL, rival.Name)
	contested := function.Path + "/shop/cart"
	web := c.Trigger("", fv1.HTTPTriggerSpec{Prefix: new(function.Path + "/shop"), CreateIngress: true, FunctionReference: lab.Ref(function.Name)})
	lab.WaitServed(t, contested, c.Name)
	routing.Patch(t, rival, edited.Name, fmt.Sprintf(`{"relativeurl":%q}`, contested))
	rival.WaitEvent("RouteConflict", edited.Name)

	routing.WaitIngress(t, web.Name, *web.Spec.Prefix)
	lab.Kubectl(t, "patch", "ingress", web.Name, "--type", "json", "-p", `[
		{"op":"add","path":"/spec/rules/0/host","value":"shop.example.com"},
		{"op":"add","path":"/spec/tls","value":[{"hosts":["shop.example.com"],"secretName":"by-hand"}]}]`)
	ingress := routing.WaitIngress(t, web.Name, *web.Spec.Prefix)
	connector, stream := c.CreateKEDATrigger(function.Name), c.StartStream(fv1.ExecutorTypeContainer)

	patchRouter(faults.OptOut)
	lab.WaitStatus(t, function.Path, http.StatusNotFound)
	stream.WaitStalled(2 * time.Second)
	c.WaitObjects(0, connector...)
	c.WaitEvent("ConsumersRemoved", "")

	patchRouter(faults.OptIn)
	stream.WaitFlowing()
	stream.RequireNoLoss()
	c.WaitObjects(len(connector), connector...)
	require.NoError(t, lab.Answers(contested, http.StatusOK, c.Name))

	// A new trigger's Ingress shows that the new router has gone through the namespace's Ingresses.
	later := routing.To(function, function.Path+"/later")
	later.CreateIngress = true
	routing.WaitIngress(t, c.Trigger("", later).Name, later.RelativeURL)
	assert.Equal(t, ingress, routing.WaitIngress(t, web.Name, *web.Spec.Prefix))
}

func TestWithNoExecutorMessagesWaitAndTheAlertFires(t *testing.T) {
	lab.Use(t, lab.Install{})
	scaleExecutor := func(replicas string) { lab.Kubectl(t, "scale", "deployment/executor", "--replicas", replicas) }
	t.Cleanup(func() { scaleExecutor("1"); lab.Settle(t) })
	c := cli.New(t, lab.Managed(t))
	cold, stream := c.Deploy(lab.Function{}), c.StartStream(fv1.ExecutorTypePoolmgr)

	scaleExecutor("0")
	lab.Kubectl(t, "wait", "--for=delete", "pod", "-l", "svc=executor", "--timeout", lab.Timeout.String())
	c.Kubectl("delete", "pods", "-l", "functionName="+stream.Function.Name)
	stream.WaitStalled(2 * time.Second)

	// The bridge waits a minute for an executor, which is longer than most callers do.
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := routing.Fetch(ctx, lab.RouterURL(cold.Path))
	require.ErrorIs(t, err, context.DeadlineExceeded)

	// The shorter window leaves out the calls of earlier tests.
	alert := strings.ReplaceAll(lab.Alerts(t)["NswatcherRequestsFailing"].Expr, "[5m]", "[15s]")
	lab.WaitQuery(t, "("+alert+`) and on (cause) nswatcher_request_failures_total{cause="executor"}`)

	scaleExecutor("1")
	stream.WaitFlowing()
	stream.RequireNoLoss()
}
