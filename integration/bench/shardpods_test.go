package bench

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

// awaitShards waits until so many executor shards serve in the pods.
func awaitShards(t *testing.T, count int, pods ...corev1.Pod) {
	t.Helper()
	lab.Within(t, 10*time.Minute, "the shards to serve", func() error {
		time.Sleep(200 * time.Millisecond)
		serving := 0
		for _, pod := range pods {
			serving += len(servedBy(pod))
		}
		if serving < count {
			return fmt.Errorf("%d of %d do", serving, count)
		}
		return nil
	})
}

func servedBy(pod corev1.Pod) (namespaces []string) {
	var shards []struct{ Namespace, State string }
	if response, err := lab.Fetch("http://" + pod.Status.PodIP + ":8891/shards"); err == nil && json.Unmarshal([]byte(response.Body), &shards) == nil {
		for _, shard := range shards {
			if shard.State == "serving" {
				namespaces = append(namespaces, shard.Namespace)
			}
		}
	}
	return namespaces
}

// addIdleTenants gives each a pool that cannot be scheduled, which keeps its shard awake, and a function.
func addIdleTenants(t *testing.T, count int) []string {
	t.Helper()
	names := createNamespaces(t, count)
	nswatcher.watch(t).onboard(names...)
	for _, name := range names {
		ns := lab.Existing(t, name)
		ns.Function(lab.Function{Environment: ns.Environment("pool", lab.Unschedulable).Name})
	}
	return names
}

// idleShards counts what shards that run and have nothing to do cost the API server, beside the last release.
func idleShards(t *testing.T, r *result) {
	const tenants, period = 20, 30 * time.Second
	measure := func(name string, install lab.Install) (requests, watches *series) {
		requests, watches = r.series(name+": requests of an idle shard", "/min"), r.series(name+": watches of an idle shard", "")
		on(t, name, install, func(t *testing.T) {
			before := lab.OpenWatches(t)
			names := addIdleTenants(t, tenants)
			awaitShards(t, tenants, *lab.ComponentPod(t, "executor"))
			awaitQuiet(t)
			audit := lab.StartAudit(t)
			time.Sleep(period)
			made := slices.DeleteFunc(audit.Requests(), func(r lab.APIRequest) bool {
				return r.User != lab.Account(lab.FissionNamespace(), "fission-executor") || !slices.Contains(names, r.Namespace)
			})
			requests.add(float64(len(made)) / tenants / period.Minutes())
			watches.add(float64(lab.OpenWatches(t)-before) / tenants)
		})
		return requests, watches
	}
	released := withNswatcher
	released.Release = "7ee9f10"
	peerRequests, peerWatches := measure("the last release", released)
	requests, watches := measure("nswatcher", withNswatcher)
	r.ratioAtMost(requests, peerRequests, 0.2)
	r.ratioAtMost(watches, peerWatches, 0.2)
}

// shardPods puts 300 tenants with running shards on three pods.
func shardPods(t *testing.T, r *result) {
	const tenants = 300
	emptyOnboarding, fullOnboarding := r.series("onboarding on an empty cluster", "ms"), r.series("onboarding beside 300 shards", "ms")
	alone, beside := newLoad(r, "a tenant alone"), newLoad(r, "a tenant beside 300 shards")
	install := withNswatcher
	install.Values = "shardPods: {replicas: 3}"
	on(t, "nswatcher", install, func(t *testing.T) {
		neighbour := lab.Managed(t)
		function := neighbour.Serve(lab.Function{Edit: manyCallsAtOnce})
		nswatcher.watch(t).oneByOne(emptyOnboarding)
		measureInTurn(t, target{alone, lab.RouterURL(function.Path)})

		pods := lab.ShardPods(t)
		names := addIdleTenants(t, tenants)
		awaitShards(t, tenants+1, pods...)
		awaitQuiet(t)
		nswatcher.watch(t).oneByOne(fullOnboarding)
		measureInTurn(t, target{beside, lab.RouterURL(function.Path)})

		shards, memory := r.series("shards in a pod", ""), r.series("a pod's working set for each shard", "MB")
		for _, pod := range pods {
			count := float64(len(servedBy(pod)))
			shards.add(count)
			memory.add(megabytes(lab.Agent(t, &pod).WorkingSet(t)) / count)
		}
		idle := cpuMeter{}
		idle.during(func() { time.Sleep(10 * time.Second) })
		r.profile("CPU in a second, idle", "ms", idle, 10)
		restartShardPod(t, r, pods[0], names)
	})
	r.ratioAtMost(fullOnboarding, emptyOnboarding, 1.25)
	r.ratioAtLeast(beside.throughput, alone.throughput, 0.9)
}

// restartShardPod kills a full pod's container, and calls one of its tenants as soon as the next one listens.
func restartShardPod(t *testing.T, r *result, pod corev1.Pod, idle []string) {
	held := servedBy(pod)
	called := slices.DeleteFunc(slices.Clone(held), func(name string) bool { return !slices.Contains(idle, name) })
	ns := lab.Existing(t, called[len(called)-1])
	function := ns.Serve(lab.Function{Executor: fv1.ExecutorTypeContainer})

	agent := lab.Agent(t, &pod)
	agent.Signal(t, syscall.SIGKILL)
	lab.Eventually(t, "the next container", func() error {
		if _, err := lab.Fetch("http://" + pod.Status.PodIP + ":8891/healthz"); err != nil || agent.Alive() {
			return fmt.Errorf("it does not listen: %w", err)
		}
		return nil
	})
	began := time.Now()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+pod.Status.PodIP+":8890/ns/"+ns.Name+"/v2/tapService", nil)
	require.NoError(t, err)
	lab.Eventually(t, "the called shard", func() error {
		if response, err := lab.Do(request); err != nil || response.Status != http.StatusOK {
			return fmt.Errorf("it answers %d: %w", response.Status, err)
		}
		return nil
	})
	r.series("after a restart, the shard that a call waits for", "s").add(time.Since(began).Seconds())
	awaitShards(t, len(held), pod)
	r.series("after a restart, all of the pod's shards", "s").add(time.Since(began).Seconds())
	lab.WaitServed(t, function.Path, function.Code)

	failed, err := lab.Kube.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=ShardFailed"})
	require.NoError(t, err)
	failures := slices.DeleteFunc(failed.Items, func(e corev1.Event) bool { return !strings.HasPrefix(e.InvolvedObject.Name, "bench-") })
	r.atMost("shards that failed or timed out", float64(len(failures)), 0, "")
}
