package shared

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

// The lab's function pods stop at once, so a call fails if its pod is replaced.
func TestFunctionsBehindAServiceOutliveTheirShard(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	scaledUp := ns.Serve(lab.Function{Executor: fv1.ExecutorTypeNewdeploy, Edit: func(f *fv1.Function) { f.Spec.InvokeStrategy.ExecutionStrategy.MaxScale = 2 }})
	container, relabelled := ns.Serve(lab.Function{Executor: fv1.ExecutorTypeContainer}), ns.Serve(lab.Function{Executor: fv1.ExecutorTypeContainer})
	kept := fmt.Sprintf("functionName in (%s,%s)", scaledUp.Name, container.Name)
	ns.Kubectl("scale", "deployment", "-l", "functionName="+scaledUp.Name, "--replicas=2")
	ns.Kubectl("rollout", "status", "deployment", "-l", kept, "--timeout=2m")
	describe := func(field string) string {
		return ns.Kubectl("get", "deployments,services", "-l", kept, "-o", "jsonpath={.items[*].metadata."+field+"}")
	}
	pods, objects, owners := lab.Snapshot(t, ns.Name, kept), describe("uid"), describe("annotations.executorInstanceId")
	require.Len(t, pods, 3)
	traffic := []*lab.Traffic{lab.Steady(t, scaledUp.Path, scaledUp.Code), lab.Steady(t, container.Path, container.Code)}

	// A Function's labels are part of its Deployment's selector, which cannot be updated. The old shard misses the change.
	shard := lab.Shards(t, lab.ComponentPod(t, "executor"), ns.Name)[0]
	shard.Signal(t, syscall.SIGSTOP)
	ns.Kubectl("label", "functions", relabelled.Name, "team=new")
	shard.Signal(t, syscall.SIGKILL)

	lab.Eventually(t, "the new shard to take the objects over", func() error {
		if now := describe("annotations.executorInstanceId"); slices.Contains(strings.Fields(now), strings.Fields(owners)[0]) {
			return fmt.Errorf("they belong to %s", now)
		}
		return nil
	})
	lab.Eventually(t, "a pod with the new label", func() error {
		if !slices.ContainsFunc(lab.Pods(t, ns.Name, "team=new"), func(pod corev1.Pod) bool { return lab.IsReady(&pod) }) {
			return errors.New("none is ready")
		}
		return nil
	})
	lab.WaitServed(t, relabelled.Path, relabelled.Code)
	for _, calls := range traffic {
		calls.RequireNoFailure(t)
	}
	assert.Equal(t, objects, describe("uid"))
	assert.Equal(t, pods, lab.Snapshot(t, ns.Name, kept))
}

func TestAKilledOrPanickingShardIsRestartedAndHurtsNoNeighbour(t *testing.T) {
	lab.Parallel(t)
	victim, neighbour := lab.Managed(t), lab.Managed(t)
	function, neighbours := victim.Serve(lab.Function{}), neighbour.Serve(lab.Function{})
	warm := lab.Snapshot(t, neighbour.Name, lab.Warm)
	traffic := lab.Steady(t, neighbours.Path, neighbours.Code)
	lab.RequireOneExecutor(t, victim.Name)

	// The Go runtime ends on SIGABRT as on a panic: with its stacks and exit status 2.
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGABRT} {
		shards := lab.Shards(t, lab.ComponentPod(t, "executor"), victim.Name)
		require.Len(t, shards, 1)
		shards[0].Signal(t, signal)
		victim.WaitEvent("ShardFailed", "The executor shard")
		victim.Serve(lab.Function{Code: "a cold start"})
		victim.WaitReady()
		lab.WaitServed(t, function.Path, function.Code)
		assert.False(t, shards[0].Alive())
	}
	traffic.RequireNoFailure(t)
	assert.Equal(t, warm, lab.Snapshot(t, neighbour.Name, lab.Warm))
}
