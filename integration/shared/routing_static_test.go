package shared

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

func routingInBothKinds(t *testing.T, test func(*testing.T, *lab.Namespace)) {
	lab.Parallel(t)
	for name, namespace := range map[string]func(testing.TB) *lab.Namespace{"static": lab.Static, "managed": lab.Managed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, namespace(t))
		})
	}
}

var routingProxyStatus = regexp.MustCompile(`^nswatcher; error=[a-z_]+; details="(\w+)"(; trace-id="[0-9a-f]{32}")?$`)

// routingCause is empty for an answer of a function's own.
func routingCause(reply lab.Response) string {
	return routingProxyStatus.ReplaceAllString(reply.Header.Get("Proxy-Status"), "$1")
}

func TestRoutingServesOrdinaryRequestsAndExplainsItsOwnAnswers(t *testing.T) {
	routingInBothKinds(t, func(t *testing.T, ns *lab.Namespace) {
		socket := ns.Deploy(lab.Function{Code: lab.WebSocket, Executor: fv1.ExecutorTypeContainer})
		mirror := ns.Deploy(lab.Function{Code: lab.Mirror, Executor: fv1.ExecutorTypeContainer})
		slow := ns.Serve(lab.Function{Code: lab.Sleep, Executor: fv1.ExecutorTypeContainer, Edit: func(f *fv1.Function) { f.Spec.FunctionTimeout = 2 }})
		lab.WaitStatus(t, socket.Path, http.StatusBadRequest)
		lab.WaitStatus(t, mirror.Path, http.StatusOK)

		for _, connection := range []string{"Upgrade", "upgrade", "keep-alive, Upgrade"} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, lab.RouterURL(socket.Path), nil)
			require.NoError(t, err)
			request.Header = http.Header{
				"Connection": {connection}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"MDEyMzQ1Njc4OWFiY2RlZg=="},
			}
			response, err := lab.HTTP.Do(request)
			require.NoError(t, err)
			assert.Equal(t, http.StatusSwitchingProtocols, response.StatusCode, connection)
			require.NoError(t, response.Body.Close())
		}
		for i := range 50 {
			body := strings.Repeat("0123456789", []int{100, 10000}[i%2])
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, lab.RouterURL(mirror.Path), strings.NewReader(body))
			require.NoError(t, err)
			reply, err := lab.Do(request)
			require.NoError(t, err)
			require.True(t, reply.Body == body, "%d of %d bytes came back", len(reply.Body), len(body))
		}

		for request, want := range map[[2]string]string{
			{http.MethodGet, socket.Path}:            "400 ",
			{http.MethodGet, slow.Path + "?for=1m"}:  "504 FunctionTimeout",
			{http.MethodPut, slow.Path}:              "405 WrongMethod",
			{http.MethodGet, slow.Path + "/nothing"}: "404 NoRoute",
		} {
			reply := routing.Call(t, request[0], "", request[1])
			assert.Equal(t, want, fmt.Sprint(reply.Status, " ", routingCause(reply)), request)
		}
	})
}

func TestRoutingAnswers429ToAStaticCallThatGetsNoTurn(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Static(t)
	function := ns.Serve(lab.Function{Code: lab.Hold, Edit: func(f *fv1.Function) { f.Spec.Concurrency, f.Spec.RequestsPerPod, f.Spec.FunctionTimeout = 1, 1, 120 }})
	release := routing.HoldCalls(t, ns, function, 1)

	refusal := lab.Get(t, function.Path)
	assert.Equal(t, "429 ConcurrencyLimit", fmt.Sprint(refusal.Status, " ", routingCause(refusal)))

	release()
	require.NoError(t, lab.Answers(function.Path, http.StatusOK, ""), "Fission's executor has been told that the pod is free")
}

// The trigger has a very long path, because Fission's webhook refuses a host template.
func TestRoutingLeavesAnUnusualStaticTriggerToFissionsRouter(t *testing.T) {
	lab.Parallel(t)
	pair := routing.NewPair(t, lab.Echo)
	path := "/" + pair.Name + "/" + strings.Repeat("x", 1024)
	pair.Static.Trigger("", fv1.HTTPTriggerSpec{RelativeURL: path, FunctionReference: lab.Ref(pair.Name)})
	pair.WaitServed(t, "")

	stock := routing.SendRaw(t, pair.Stock, pair.Static, "GET "+path)
	assert.Equal(t, http.StatusOK, stock.Status)
	assert.Equal(t, stock.BehindTheBridge(), routing.SendRaw(t, pair.Bridge, pair.Static, "GET "+path))
}

func TestRoutingTellsFissionsExecutorWhichStaticPodsAreBusy(t *testing.T) {
	lab.Parallel(t)
	const idleSeconds, busy = 12, 25 * time.Second
	for _, executor := range []fv1.ExecutorType{fv1.ExecutorTypePoolmgr, fv1.ExecutorTypeNewdeploy} {
		t.Run(string(executor), func(t *testing.T) {
			t.Parallel()
			ns := lab.Static(t)
			function := ns.Serve(lab.Function{Executor: executor, Edit: func(f *fv1.Function) { f.Spec.IdleTimeout = new(idleSeconds) }})
			pods := func() map[string]lab.PodState { return lab.Snapshot(t, ns.Name, "functionName="+function.Name) }
			caller, before := routing.KeepCalling(t, function.Path+lab.Linger), pods()

			caller.WaitForCallAfter(t, time.Now().Add(busy))
			assert.Equal(t, before, pods())
			caller.Stop()
			caller.AssertNoFailure(t)

			lab.Eventually(t, "the idle pod to be reaped", func() error {
				if left := pods(); len(left) > 0 {
					return fmt.Errorf("there are %v", left)
				}
				return nil
			})
			require.NoError(t, lab.Answers(function.Path, http.StatusOK, function.Code))
		})
	}
}
