package exclusive

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/cli"
)

func TestShardsOnASmallBudget(t *testing.T) {
	lab.Use(t, lab.Install{})
	lab.Configure(t, "{profiling: true, shards: {memoryBudget: 26Mi}}")
	first, second := lab.Managed(t), lab.Managed(t)

	t.Run("a namespace is refused, and taken up when there is room", func(t *testing.T) {
		first, second := first.For(t), second.For(t)
		first.AddQuietWatchTrigger()
		admitted := cli.New(t, first).WaitShard("kubewatcher")
		second.AddQuietWatchTrigger()
		assert.Contains(t, second.WaitCondition(lab.Ready, corev1.ConditionFalse, "MemoryBudgetExhausted").Message, "shards.memoryBudget")
		assert.Equal(t, corev1.EventTypeWarning, second.WaitEvent("MemoryBudgetExhausted", "26Mi").Type)
		assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, "kubewatcher"), second.Name))
		assert.True(t, admitted.Alive())
		second.Serve(lab.Function{Code: "functions need no shard"})

		first.Unlabel()
		second.WaitEvent("ShardStarted", "kubewatcher")
		second.WaitReady()
	})

	t.Run("a sidecar with no work takes back its predecessor's condition", func(t *testing.T) {
		const kind = "FissionTimerShard"
		ns := second.For(t)
		failing := applycorev1.NamespaceCondition().WithType(kind).WithStatus(corev1.ConditionFalse).WithReason("ShardFailed")
		_, err := lab.Kube.CoreV1().Namespaces().ApplyStatus(t.Context(), applycorev1.Namespace(ns.Name).WithStatus(applycorev1.NamespaceStatus().WithConditions(failing)),
			metav1.ApplyOptions{FieldManager: "nswatcher-timer"})
		require.NoError(t, err)
		lab.Agent(t, lab.ComponentPod(t, "timer")).Signal(t, syscall.SIGKILL)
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
	var shards []lab.Process
	for range 3 {
		ns := lab.Managed(t)
		ns.AddQuietWatchTrigger()
		tenants, shards = append(tenants, ns), append(shards, cli.New(t, ns).WaitShard("kubewatcher"))
	}

	restore := lab.Configure(t, "shards: {memoryBudget: 50Mi}")
	for _, ns := range newcomers {
		ns.AddQuietWatchTrigger()
		ns.WaitCondition(lab.Ready, corev1.ConditionFalse, "MemoryBudgetExhausted")
	}
	for _, shard := range shards {
		assert.True(t, shard.Alive())
	}
	report := check.Run(t)
	assert.Equal(t, 1, report.ExitCode)
	report.One(t, "capacity", "fail", newcomers[0].Name)
	assert.Contains(t, lab.Run(t, "nswatcher", "status"), "Waiting: "+newcomers[0].Name+", ")

	agent := lab.Agent(t, lab.ComponentPod(t, "kubewatcher"))
	agent.Signal(t, syscall.SIGKILL)
	limitsAwaitRestart(t, "kubewatcher", agent)
	for _, ns := range tenants {
		cli.New(t, ns).WaitShard("kubewatcher")
	}
	for _, ns := range newcomers {
		assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, "kubewatcher"), ns.Name))
	}

	restore()
	for _, ns := range newcomers {
		ns.WaitEvent("ShardStarted", "kubewatcher")
		ns.WaitReady()
	}
}
