package exclusive

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/cli"
)

func executorLeader(t *testing.T) string {
	t.Helper()
	return lab.Kubectl(t, "get", "lease", "nswatcher-executor", "-o", "jsonpath={.spec.holderIdentity}")
}

func awaitExecutorLeader(t *testing.T, pod string) {
	t.Helper()
	lab.Eventually(t, pod+" to lead", func() error {
		if holder := executorLeader(t); !strings.Contains(holder, pod) {
			return fmt.Errorf("the holder is %q", holder)
		}
		return nil
	})
}

func TestWarmPodsOutliveTheExecutor(t *testing.T) {
	lab.Use(t, lab.Install{})
	ns := lab.Managed(t)
	var functions []lab.Endpoint
	for _, executor := range append(slices.Repeat([]fv1.ExecutorType{fv1.ExecutorTypePoolmgr}, 8), fv1.ExecutorTypeNewdeploy, fv1.ExecutorTypeContainer) {
		functions = append(functions, ns.Serve(lab.Function{Executor: executor, Edit: func(f *fv1.Function) { f.Spec.IdleTimeout, f.Spec.RequestsPerPod = new(3600), 100 }}))
	}

	// unnoticed ends with a cold start, which shows that a leader has taken up the namespace.
	unnoticed := func(t *testing.T, change func()) lab.Endpoint {
		ns := ns.For(t)
		ns.WaitPools(1)
		pods := lab.Snapshot(t, ns.Name, "executorType")
		var traffic []*lab.Traffic
		for _, function := range functions {
			traffic = append(traffic, lab.Concurrent(t, function.Path, function.Code, 500*time.Millisecond))
		}

		change()

		cold := ns.Serve(lab.Function{Edit: func(f *fv1.Function) { f.Spec.IdleTimeout = new(3600) }})
		lab.Consistently(t, 2*time.Second, "every pod to stay", func() error {
			now := lab.Snapshot(t, ns.Name, "executorType")
			for name, state := range pods {
				if now[name] != state {
					return fmt.Errorf("%s has been replaced", name)
				}
			}
			return nil
		})
		assert.Subset(t, pods, lab.Snapshot(t, ns.Name, lab.Warm), "even the cold start took a pod from before")
		for _, calls := range traffic {
			calls.RequireNoFailure(t)
			assert.Less(t, calls.Stop().Slowest, 3*time.Second, "a call may only wait for a busy core")
		}
		return cold
	}

	t.Run("its pod is deleted", func(t *testing.T) {
		unnoticed(t, func() {
			lab.Kubectl(t, "delete", "pods", "-l", "svc=executor")
			lab.Settle(t)
		})
	})

	t.Run("a quota blocks a first watch trigger, and the sidecar is killed", func(t *testing.T) {
		blocked := lab.Managed(t)
		function := blocked.Serve(lab.Function{})
		lab.ImposeQuota(t, blocked, "count/rolebindings.rbac.authorization.k8s.io=0")
		cli.New(t, blocked).Run("watch", "create", "--name", "first", "--function", function.Name, "--type", "replicationcontroller")
		blocked.WaitEvent("QuotaExceeded", "")
		calls := lab.Steady(t, function.Path, function.Code)

		unnoticed(t, func() { lab.KillSidecars(t, "executor") })

		blocked.Serve(lab.Function{})
		calls.RequireNoFailure(t)
		lab.Settle(t)
	})

	upgraded := t.Run("nswatcher is upgraded", func(t *testing.T) {
		old := lab.ComponentPod(t, "executor")
		unnoticed(t, func() {
			lab.Upgrade(t, lab.Install{Values: "{standbys: {replicas: 1}, sidecar: {resources: {requests: {cpu: 11m}}}}"})
		})
		require.NotEqual(t, old.UID, lab.ComponentPod(t, "executor").UID)
	})
	require.True(t, upgraded)

	t.Run("a standby takes over from a leader that hangs", func(t *testing.T) {
		standby, executor := lab.Standbys(t)[0], lab.ComponentPod(t, "executor")
		check.Run(t, ns.Name).One(t, "standbys", "pass", "")
		if !strings.Contains(executorLeader(t), executor.Name) {
			lab.Kubectl(t, "delete", "pod", standby.Name)
			lab.Settle(t)
			awaitExecutorLeader(t, executor.Name)
			standby = lab.Standbys(t)[0]
		}
		hung := lab.Agent(t, executor)

		cold := unnoticed(t, func() {
			hung.Signal(t, syscall.SIGSTOP)
			awaitExecutorLeader(t, standby.Name)
		})
		lab.Managed(t).Serve(lab.Function{Executor: fv1.ExecutorTypeContainer})

		unnoticed(t, func() { hung.Signal(t, syscall.SIGCONT) })
		lab.WaitQuery(t, fmt.Sprintf(`fission_function_cold_starts_total{job="executor",function_name=%q} == 1`, cold.Name))

		unnoticed(t, func() {
			lab.Kubectl(t, "delete", "pod", standby.Name)
			lab.Settle(t)
		})
	})
}
