package integration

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
	lifeKubectl(t, ns, "scale", "deployment", "-l", "functionName="+scaledUp.Name, "--replicas=2")
	lifeKubectl(t, ns, "rollout", "status", "deployment", "-l", kept, "--timeout=2m")
	describe := func(field string) string {
		return lifeKubectl(t, ns, "get", "deployments,services", "-l", kept, "-o", "jsonpath={.items[*].metadata."+field+"}")
	}
	pods, objects, owners := lab.Snapshot(t, ns.Name, kept), describe("uid"), describe("annotations.executorInstanceId")
	require.Len(t, pods, 3)
	traffic := []*lab.Traffic{lab.Steady(t, scaledUp.Path, scaledUp.Code), lab.Steady(t, container.Path, container.Code)}

	// A Function's labels are part of its Deployment's selector, which cannot be updated. The old shard misses the change.
	shard := lab.Shards(t, lab.ComponentPod(t, "executor"), ns.Name)[0]
	shard.Signal(t, syscall.SIGSTOP)
	lifeKubectl(t, ns, "label", "functions", relabelled.Name, "team=new")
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
