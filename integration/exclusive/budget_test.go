package exclusive

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
)

func TestShardsOnASmallBudget(t *testing.T) {
	lab.Use(t, lab.Install{})
	lab.Configure(t, "{profiling: true, shards: {memoryBudget: 26Mi}}")
	first, second := lab.Managed(t), lab.Managed(t)

	t.Run("a namespace is refused, and taken up when there is room", func(t *testing.T) {
		first, second := first.For(t), second.For(t)
		admitted := first.Serve(lab.Function{})
		function := second.Deploy(lab.Function{})
		assert.Contains(t, second.WaitCondition(lab.Ready, corev1.ConditionFalse, "MemoryBudgetExhausted").Message, "shards.memoryBudget")
		assert.Equal(t, corev1.EventTypeWarning, second.WaitEvent("MemoryBudgetExhausted", "26Mi").Type)
		assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, "executor"), second.Name))
		require.NoError(t, lab.Answers(admitted.Path, http.StatusOK, admitted.Code))

		first.Unlabel()
		second.WaitReady()
		lab.WaitServed(t, function.Path, function.Code)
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
		assert.Contains(t, lab.Admin(t, "executor", "/debug/pprof/heap?debug=1").Body, "heap profile:")
	})
}

func TestNewcomersWaitForRoomAcrossARestart(t *testing.T) {
	lab.Use(t, lab.Install{})
	// The newcomers come first by name and by age, which is the order in which a new sidecar meets them.
	var newcomers, tenants []*lab.Namespace
	for i := range 3 {
		newcomers = append(newcomers, lab.CreateNamespace(t, fmt.Sprint("a", i, lab.UniqueName(t)[2:]), map[string]string{lab.ManagedLabel: "true"}))
	}
	var functions []lab.Endpoint
	for range 3 {
		tenants = append(tenants, lab.Managed(t))
		functions = append(functions, tenants[len(tenants)-1].Serve(lab.Function{}))
	}
	var traffic []*lab.Traffic
	for _, function := range functions {
		traffic = append(traffic, lab.Steady(t, function.Path, function.Code))
	}
	restore := lab.Configure(t, "shards: {memoryBudget: 50Mi}")
	var waiting []lab.Endpoint
	for _, ns := range newcomers {
		waiting = append(waiting, ns.Deploy(lab.Function{}))
		ns.WaitCondition(lab.Ready, corev1.ConditionFalse, "MemoryBudgetExhausted")
	}
	for _, calls := range traffic {
		calls.RequireNoFailure(t)
	}
	report := check.Run(t)
	assert.Equal(t, 1, report.ExitCode)
	report.One(t, "capacity", "fail", newcomers[0].Name)
	assert.Contains(t, lab.Run(t, "nswatcher", "status"), "Waiting: "+newcomers[0].Name+", ")

	agent := lab.Agent(t, lab.ComponentPod(t, "executor"))
	agent.Signal(t, syscall.SIGKILL)
	limitsAwaitRestart(t, agent)
	for _, ns := range tenants {
		ns.Serve(lab.Function{Code: "after the restart"})
	}
	for _, ns := range newcomers {
		assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, "executor"), ns.Name))
	}

	restore()
	for _, function := range waiting {
		lab.WaitServed(t, function.Path, function.Code)
	}
}
