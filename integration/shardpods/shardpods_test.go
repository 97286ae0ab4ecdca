package shardpods

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
)

// callsTo starts steady calls, and returns the assertion that none of them has failed.
func callsTo(t *testing.T, functions ...lab.Endpoint) (requireNoFailure func()) {
	var traffic []*lab.Traffic
	for _, function := range functions {
		traffic = append(traffic, lab.Concurrent(t, function.Path+lab.Linger, function.Code, 200*time.Millisecond))
	}
	return func() {
		t.Helper()
		for i, calls := range traffic {
			require.NoError(t, lab.Answers(functions[i].Path, http.StatusOK, functions[i].Code))
			calls.RequireNoFailure(t)
		}
	}
}

// graceful lets a poolmgr function's pod finish its calls when a shard that has moved deletes it, as Fission's default
// grace period of six minutes does. The pods of other functions are kept.
func graceful(ns *lab.Namespace, f lab.Function) lab.Function {
	if f.Executor == "" || f.Executor == fv1.ExecutorTypePoolmgr {
		f.Environment = ns.Environment("", func(e *fv1.Environment) { e.Spec.TerminationGracePeriod = 15 }).Name
	}
	return f
}

func holdersOf(tenants []*lab.Namespace) []string {
	var holders []string
	for _, ns := range tenants {
		holders = append(holders, ns.ShardPod())
	}
	return holders
}

func TestShardPods(t *testing.T) {
	lab.Use(t, lab.Install{})
	audit, first := lab.StartAudit(t), lab.Managed(t)
	tenants, functions := []*lab.Namespace{first}, []lab.Endpoint{first.Serve(graceful(first, lab.Function{}))}
	values := func(replicas int, more string) lab.Install {
		return lab.Install{Values: fmt.Sprintf("{shardPods: {replicas: %d}, isolate: {network: true}, %s}", replicas, more)}
	}
	add := func(f lab.Function) {
		ns := lab.Managed(t)
		tenants, functions = append(tenants, ns), append(functions, ns.Deploy(graceful(ns, f)))
	}
	// step stops at the first failure, because each builds on the one before.
	step := func(name string, run func(t *testing.T)) { require.True(t, t.Run(name, run)) }

	step("a new pod restarts nothing, moves nobody and takes who was waiting", func(t *testing.T) {
		const tight = "shards: {memoryBudget: 26Mi}"
		lab.Upgrade(t, values(0, tight))
		add(lab.Function{})
		tenants[1].For(t).WaitCondition(lab.Ready, corev1.ConditionFalse, "MemoryBudgetExhausted")
		fissions, warm, unharmed := lab.Snapshot(t, lab.FissionNamespace(), "svc"), lab.Snapshot(t, first.Name, lab.Warm), callsTo(t, functions[0])

		lab.Upgrade(t, values(1, tight))
		lab.Within(t, 5*time.Second, "the waiting tenant's shard", func() error {
			if len(lab.Shards(t, &lab.ShardPods(t)[0], tenants[1].Name)) == 0 {
				return fmt.Errorf("its conditions are %v", tenants[1].For(t).Get().Status.Conditions)
			}
			return nil
		})
		lab.WaitServed(t, functions[1].Path, functions[1].Code)
		tenants[1].For(t).WaitReady()
		unharmed()
		assert.Empty(t, first.For(t).ShardPod())
		assert.Equal(t, fissions, lab.Snapshot(t, lab.FissionNamespace(), "svc"))
		assert.Equal(t, warm, lab.Snapshot(t, first.Name, lab.Warm))
	})

	lab.EnforceNetworkPolicy(t)
	node := lab.SecondNode(t)
	var remote corev1.Pod
	step("pods spread over nodes, and new tenants go where there is most room", func(t *testing.T) {
		earlier := lab.Snapshot(t, lab.FissionNamespace(), lab.ShardPodSelector)
		node.Admit(func() { lab.Upgrade(t, values(2, "")) })
		assert.Subset(t, lab.Snapshot(t, lab.FissionNamespace(), lab.ShardPodSelector), earlier)
		pods := lab.ShardPods(t)
		position := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return strings.HasPrefix(pod.Status.PodIP, lab.SecondNodePods) })
		require.GreaterOrEqual(t, position, 0, "no pod is on the second node")
		remote = pods[position]

		// The last three sleep until they are called.
		for _, executor := range []fv1.ExecutorType{fv1.ExecutorTypePoolmgr, fv1.ExecutorTypePoolmgr, fv1.ExecutorTypeNewdeploy, fv1.ExecutorTypeContainer, fv1.ExecutorTypeContainer} {
			add(lab.Function{Executor: executor})
			lab.WaitServed(t, functions[len(functions)-1].Path, functions[len(functions)-1].Code)
		}
		holders := holdersOf(tenants[1:])
		assert.Equal(t, remote.Name, holders[1], "the empty pod")
		assert.NotContains(t, holders, "")
		assert.InDelta(t, 3, len(slices.DeleteFunc(holders, func(pod string) bool { return pod != remote.Name })), 1)
	})

	step("the commands, the metrics and the policies cover them", func(t *testing.T) {
		ns := tenants[2].For(t)
		assert.Contains(t, lab.Run(t, "nswatcher", "status", ns.Name, "-o", "json"), `"pod": "`+remote.Name)
		assert.Contains(t, lab.Run(t, "nswatcher", "logs", ns.Name), "["+remote.Name+`] {"shard":"`+ns.Name)
		report := check.Run(t, ns.Name)
		assert.Zero(t, report.ExitCode, "%+v", report)
		report.One(t, "shard-pods", "pass", "all 2")
		report.One(t, "shards", "pass", remote.Name)
		lab.WaitQuery(t, fmt.Sprintf(`fission_function_cold_starts_total{job="executor",function_namespace=%q}`, ns.Name))
		lab.WaitQuery(t, fmt.Sprintf(`nswatcher_tenant_shard_memory_bytes{pod=%q,tenant=%q}`, remote.Name, ns.Name))

		assert.NotContains(t, lab.Kubectl(t, "get", "endpointslices", "-o", "jsonpath={..targetRef.name}"), "nswatcher-shards")
		assert.Equal(t, "fission-executor", remote.Spec.ServiceAccountName)
		local := slices.DeleteFunc(lab.ShardPods(t), func(pod corev1.Pod) bool { return pod.Name == remote.Name })[0]
		caller := ns.CallerIn(functions[2].Name)
		assert.True(t, caller.Reaches(local.Status.PodIP, "8891"))
		assert.False(t, caller.Reaches(local.Status.PodIP, "8890"), "a function reaches the gateway")
		executor := lab.As(t, lab.Account(lab.FissionNamespace(), "fission-executor")).Kube.CoordinationV1().Leases(lab.FissionNamespace())
		timers, err := executor.Get(t.Context(), "nswatcher-timer", metav1.GetOptions{})
		require.NoError(t, err)
		_, err = executor.Update(t.Context(), timers, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.ErrorContains(t, err, "only its own Lease", "the timer's Lease")
	})

	step("a restart of Fission's executor costs their tenants nothing", func(t *testing.T) {
		pods, holders := lab.Snapshot(t, lab.FissionNamespace(), lab.ShardPodSelector), holdersOf(tenants[1:])
		warm, unharmed := lab.Snapshot(t, tenants[2].Name, lab.Warm), callsTo(t, functions...)
		lab.Kubectl(t, "rollout", "restart", "deployment/executor")
		lab.Settle(t)
		unharmed()
		assert.Equal(t, pods, lab.Snapshot(t, lab.FissionNamespace(), lab.ShardPodSelector))
		assert.Equal(t, holders, holdersOf(tenants[1:]))
		assert.Equal(t, warm, lab.Snapshot(t, tenants[2].Name, lab.Warm))
	})

	step("a lost node touches only its tenants, who are served again within 40 s", func(t *testing.T) {
		holders, warm, unharmed := holdersOf(tenants), lab.Snapshot(t, tenants[1].Name, lab.Warm), callsTo(t, functions...)
		node.Cut()
		cut := time.Now()
		cold := tenants[2].For(t).Deploy(lab.Function{})
		lab.WaitServed(t, cold.Path, cold.Code)
		t.Log("a cold start after the loss took", time.Since(cut))
		assert.Less(t, time.Since(cut), 40*time.Second)
		for i, ns := range tenants {
			if holders[i] == remote.Name {
				ns.For(t).WaitEvent("ShardMoved", "its pod was lost")
			} else {
				assert.Equal(t, holders[i], ns.For(t).ShardPod())
			}
		}
		assert.Equal(t, warm, lab.Snapshot(t, tenants[1].Name, lab.Warm))

		node.Heal()
		lab.Eventually(t, "the pod to stop its old shards", func() error {
			if shards := lab.Shards(t, &remote, ""); len(shards) > 0 {
				return fmt.Errorf("%d run", len(shards))
			}
			return nil
		})
		lab.Settle(t)
		unharmed()
	})

	step("kubectl drain fails no call", func(t *testing.T) {
		unharmed := callsTo(t, functions...)
		t.Cleanup(func() { lab.Run(t, "kubectl", "uncordon", "lab") })
		// Only the shard pod is evicted, and the node takes the replacements of function pods again at once.
		lab.Run(t, "kubectl", "drain", "lab", "--pod-selector", lab.ShardPodSelector, "--delete-emptydir-data", "--skip-wait-for-delete-timeout=1")
		lab.Run(t, "kubectl", "uncordon", "lab")
		lab.Settle(t)
		unharmed()
		assert.Equal(t, []string{remote.Name}, slices.Compact(holdersOf(tenants[1:])))
		tenants[1].For(t).WaitEvent("ShardMoved", "its pod is stopping")
	})

	step("they follow a change to Fission's executor, with no failed call", func(t *testing.T) {
		unharmed, upgraded := callsTo(t, functions...), values(2, "")
		upgraded.FissionValues = "executor: {poolmgr: {objectReaperInterval: 7}}"
		lab.Upgrade(t, upgraded)
		unharmed()
		for _, pod := range lab.ShardPods(t) {
			assert.Equal(t, "7", lab.Agent(t, &pod).Env["POOLMGR_OBJECT_REAPER_INTERVAL"])
		}
		assert.NotContains(t, holdersOf(tenants), remote.Name)
	})

	step("an offboarded tenant leaves its pod", func(t *testing.T) {
		last := len(tenants) - 1
		tenants[last].For(t).Unlabel()
		lab.WaitClean(t, tenants[last].For(t))
		tenants, functions = tenants[:last], functions[:last]
	})

	step("scaling to zero gives all tenants back to the sidecar, with no failed call", func(t *testing.T) {
		unharmed := callsTo(t, functions...)
		lab.Upgrade(t, lab.Install{FissionValues: "executor: {poolmgr: {objectReaperInterval: 7}}"})
		unharmed()
		assert.Equal(t, []string{""}, slices.Compact(holdersOf(tenants)))
		assert.NotContains(t, lab.Kubectl(t, "get", "deployments,poddisruptionbudgets,pods", "-o", "name"), "nswatcher-shards")
	})
	requireOneExecutorAtATime(t, audit, tenants)
}
