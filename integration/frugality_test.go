package integration

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"nswatcher/integration/lab"
)

// giveTimerWork returns once the timer serves the namespace, with a trigger that will not fire.
func giveTimerWork(t *testing.T, ns *lab.Namespace) {
	t.Helper()
	function := ns.Deploy(lab.Function{Executor: fv1.ExecutorTypeNewdeploy})
	trigger := &fv1.TimeTrigger{ObjectMeta: ns.Meta("rare"), Spec: fv1.TimeTriggerSpec{Cron: "@every 1000h", FunctionReference: lab.Ref(function.Name)}}
	_, err := lab.Fission.CoreV1().TimeTriggers(ns.Name).Create(t.Context(), trigger, metav1.CreateOptions{})
	require.NoError(t, err)
	ns.WaitEvent("ShardStarted", "timer")
}

func TestAComponentIsBoundOnlyWhereItHasWork(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	bindings := func() []string {
		return strings.Fields(lab.Run(t, "kubectl", "-n", ns.Name, "get", "rolebindings", "-o", "jsonpath={.items[*].metadata.name}"))
	}
	checked := func() string { return checkRun(t, ns.Name).one(t, "objects", "pass", "in place").Message }
	audit := lab.StartAudit(t)
	ns.Label()
	ns.WaitEvent("Ready", "")
	essential := []string{"nswatcher-builder", "nswatcher-executor", "nswatcher-fetcher"}
	assert.Equal(t, essential, bindings())
	assert.Contains(t, checked(), "all 7 ")
	// A review is repeated while the authorizer has yet to hear of a binding.
	reviews := audit.Writes(ns.Name, "localsubjectaccessreviews")
	assert.GreaterOrEqual(t, len(reviews), len(essential))
	stored := slices.DeleteFunc(audit.Writes(ns.Name, append(lifeRBAC, "events", "namespaces")...), func(r lab.APIRequest) bool { return r.Code >= http.StatusBadRequest })
	assert.LessOrEqual(t, len(stored), 15, "7 objects, 2 conditions and 6 Events: %v", stored)

	giveTimerWork(t, ns)
	ns.WaitEvent("ComponentsBound", "nswatcher-timer")
	assert.Equal(t, append(essential, "nswatcher-timer"), bindings())
	assert.Contains(t, checked(), "all 8 ")
	assert.Empty(t, ns.Events("Repaired"))
	assert.Len(t, ns.Events("Ready"), 1, "it stayed Ready")

	lab.Run(t, "kubectl", "-n", ns.Name, "delete", "--wait=false", "rolebinding/nswatcher-timer")
	lab.Eventually(t, "the binding to be back", func() error {
		_, err := lab.Kube.RbacV1().RoleBindings(ns.Name).Get(t.Context(), "nswatcher-timer", metav1.GetOptions{})
		return err
	})
	assert.Equal(t, http.StatusNotFound, executorsHeapProfile(t).Status, "profiling is off by default")
}

func executorsHeapProfile(t *testing.T) lab.Response {
	t.Helper()
	response, err := lab.Fetch("http://" + lab.ComponentPod(t, "executor").Status.PodIP + ":8891/debug/pprof/heap?debug=1")
	require.NoError(t, err)
	return response
}

func TestShardsOnASmallBudget(t *testing.T) {
	lab.Use(t, lab.Install{Values: "{profiling: true, shards: {memoryBudget: 26Mi}}"})
	first, second := lab.Managed(t), lab.Managed(t)
	var function lab.Endpoint

	t.Run("a namespace is refused, and taken up when there is room", func(t *testing.T) {
		first, second := first.For(t), second.For(t)
		admitted := first.Serve(lab.Function{})
		function = second.Deploy(lab.Function{})
		assert.Contains(t, second.WaitCondition(lab.Ready, corev1.ConditionFalse, "MemoryBudgetExhausted").Message, "shards.memoryBudget")
		assert.Equal(t, corev1.EventTypeWarning, second.WaitEvent("MemoryBudgetExhausted", "26Mi").Type)
		assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, "executor"), second.Name))
		require.NoError(t, lab.Answers(admitted.Path, http.StatusOK, admitted.Code))

		first.Unlabel()
		second.WaitReady()
		lab.WaitServed(t, function.Path, function.Code)
	})

	t.Run("routers need no Service to reach the executor", func(t *testing.T) {
		services := lab.Kube.CoreV1().Services(lab.FissionNamespace())
		gateway, err := services.Get(t.Context(), "nswatcher-executor", metav1.GetOptions{})
		require.NoError(t, err)
		calls := lab.Steady(t, function.Path, function.Code)
		require.NoError(t, services.Delete(t.Context(), gateway.Name, metav1.DeleteOptions{}))
		second.For(t).Serve(lab.Function{Code: "a cold start"})
		calls.RequireNoFailure(t)

		gateway.ResourceVersion, gateway.UID, gateway.Spec.ClusterIP, gateway.Spec.ClusterIPs = "", "", "", nil
		_, err = services.Create(t.Context(), gateway, metav1.CreateOptions{FieldManager: "helm"})
		require.NoError(t, err)
	})

	t.Run("a sidecar with no work takes back its predecessor's condition", func(t *testing.T) {
		const kind = "FissionKubewatcherShard"
		ns := second.For(t)
		failing := applycorev1.NamespaceCondition().WithType(kind).WithStatus(corev1.ConditionFalse).WithReason("ShardFailed")
		_, err := lab.Kube.CoreV1().Namespaces().ApplyStatus(t.Context(), applycorev1.Namespace(ns.Name).WithStatus(applycorev1.NamespaceStatus().WithConditions(failing)),
			metav1.ApplyOptions{FieldManager: "nswatcher-kubewatcher"})
		require.NoError(t, err)
		lab.Agent(t, lab.ComponentPod(t, "kubewatcher")).Signal(t, syscall.SIGKILL)
		ns.WaitCondition(kind, "", "")
		ns.WaitReady()
		lab.Settle(t)
	})

	t.Run("a value serves profiles", func(t *testing.T) {
		assert.Contains(t, executorsHeapProfile(t).Body, "heap profile:")
	})
}
