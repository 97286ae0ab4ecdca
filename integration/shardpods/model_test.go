package shardpods

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"nswatcher/integration/lab"
)

var modelSeed = flag.Uint64("model.seed", 1, "seed of the random histories")

func TestRandomHistoriesOfShardPodsKeepOneExecutorAtWork(t *testing.T) {
	lab.Use(t, lab.Install{})
	node := lab.SecondNode(t)
	node.Admit(func() { lab.Upgrade(t, lab.Install{Values: "shardPods: {replicas: 4}"}) })
	t.Logf("seed %d", *modelSeed)
	random, audit := rand.New(rand.NewPCG(*modelSeed, 1)), lab.StartAudit(t)
	var tenants []*lab.Namespace
	for range 8 {
		ns := lab.Managed(t)
		ns.Environment("pool", lab.Unschedulable)
		ns.WaitEvent("ShardStarted", "executor")
		tenants = append(tenants, ns)
	}
	stopWork := keepExecutorsWriting(t, tenants)

	// silent has the pods that hang or are cut off, each with its cure.
	silent := map[string]func(){}
	faults := []string{"hang", "cut", "stop", "stop", "crash", "force", "lease", "sidecar"}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for _, fault := range faults {
		var pods []corev1.Pod
		lab.Eventually(t, "a pod to strike", func() error {
			pods = slices.DeleteFunc(lab.ShardPods(t), func(pod corev1.Pod) bool {
				return silent[pod.Name] != nil || !lab.IsReady(&pod) || strings.HasPrefix(pod.Status.PodIP, lab.SecondNodePods) != (fault == "cut") ||
					!slices.ContainsFunc(lab.Processes(t, &pod, lab.Sidecar), lab.Process.IsAgent) // It has just crashed.
			})
			if len(pods) == 0 {
				return fmt.Errorf("none is ready for the fault %q", fault)
			}
			return nil
		})
		pod := pods[random.IntN(len(pods))]
		t.Log(fault, pod.Name)
		switch fault {
		case "hang":
			agent := lab.Agent(t, &pod)
			agent.Signal(t, syscall.SIGSTOP)
			silent[pod.Name] = func() { agent.Signal(t, syscall.SIGCONT) }
		case "cut":
			node.Cut()
			heal := sync.OnceFunc(node.Heal)
			for _, pod := range pods {
				silent[pod.Name] = heal
			}
		case "stop":
			lab.Kubectl(t, "delete", "pod", pod.Name, "--wait=false")
		case "crash":
			lab.Agent(t, &pod).Signal(t, syscall.SIGKILL)
		case "force":
			lab.Agent(t, &pod).Signal(t, syscall.SIGKILL)
			lab.Kubectl(t, "delete", "pod", pod.Name, "--force")
		case "lease":
			lab.Kubectl(t, "delete", "lease", pod.Name)
		case "sidecar":
			lab.Kubectl(t, "delete", "pods", "-l", "svc=executor", "--wait=false")
		}
		// The pauses vary what the next fault interrupts. Nothing is asserted after them.
		time.Sleep(time.Duration(random.IntN(3000)) * time.Millisecond)
	}

	lab.Eventually(t, "the silent pods to lose their tenants", func() error {
		if holders := holdersOf(tenants); slices.ContainsFunc(holders, func(pod string) bool { return silent[pod] != nil }) {
			return fmt.Errorf("the holders are %q", holders)
		}
		return nil
	})
	for _, cure := range silent {
		cure()
	}
	lab.Settle(t)
	for _, ns := range tenants {
		lab.Eventually(t, "one executor of "+ns.Name, func() error {
			if running := lab.FissionProcesses("--executorPort", ns.Name); len(running) != 1 {
				return fmt.Errorf("there are %v", running)
			}
			return nil
		})
		ns.WaitReady()
	}
	stopWork()
	assert.GreaterOrEqual(t, requireOneExecutorAtATime(t, audit, tenants), len(tenants), "handovers")
	lab.Upgrade(t, lab.Install{})
}

// keepExecutorsWriting changes each tenant's Environment again and again, so that any executor that can write does.
func keepExecutorsWriting(t *testing.T, tenants []*lab.Namespace) (stop func()) {
	done := make(chan struct{})
	var changing sync.WaitGroup
	changing.Go(func() {
		round := 0
		wait.Until(func() {
			round++
			patch := fmt.Appendf(nil, `{"spec":{"poolsize":%d}}`, 1+round%2)
			for _, ns := range tenants {
				_, _ = lab.Fission.CoreV1().Environments(ns.Name).Patch(t.Context(), "pool", types.MergePatchType, patch, metav1.PatchOptions{})
			}
		}, 2*time.Second, done)
	})
	stop = sync.OnceFunc(func() {
		close(done)
		changing.Wait()
	})
	t.Cleanup(stop)
	return stop
}

// requireOneExecutorAtATime requires, of each write by an executor, that none has started in another pod since that
// executor did. A start shows in the audit log as the list of Functions that the API filter makes for it.
func requireOneExecutorAtATime(t *testing.T, audit lab.Audit, tenants []*lab.Namespace) (handovers int) {
	t.Helper()
	requests := slices.DeleteFunc(audit.Requests(), func(r lab.APIRequest) bool {
		return r.User != lab.Account(lab.FissionNamespace(), "fission-executor") ||
			!slices.ContainsFunc(tenants, func(ns *lab.Namespace) bool { return ns.Name == r.Namespace })
	})
	slices.SortStableFunc(requests, func(a, b lab.APIRequest) int { return a.Time.Compare(b.Time) })
	lastStarted, writes := map[string]string{}, 0
	for _, r := range requests {
		switch last := lastStarted[r.Namespace]; {
		case r.Verb == "list" && r.Resource == "functions" && r.Pod != last:
			if lastStarted[r.Namespace] = r.Pod; last != "" {
				handovers++
			}
		case r.IsWrite() && r.Code < http.StatusBadRequest && strings.HasPrefix(r.UserAgent, "fission-bundle"):
			writes++
			assert.Equal(t, last, r.Pod, "the pod that wrote at %s: %s", r.Time.Format(time.StampMilli), r)
		}
	}
	require.NotZero(t, writes)
	t.Logf("%d writes by executors, and %d handovers", writes, handovers)
	return handovers
}
