package exclusive

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

// routingOutage is several times as long as the bridge goes without asking the executor.
const routingOutage = 5 * time.Second

func TestRoutingWithoutTheExecutor(t *testing.T) {
	lab.Use(t, lab.Install{})
	scaleExecutor := func(replicas string) {
		lab.Run(t, "kubectl", "-n", lab.FissionNamespace(), "scale", "deployment/executor", "--replicas", replicas)
	}
	t.Cleanup(func() { scaleExecutor("1"); lab.Settle(t) })
	ns, other := lab.Managed(t), lab.Managed(t)
	victim := ns.Serve(lab.Function{})

	t.Run("a dead pod's IP goes to another tenant", func(t *testing.T) {
		caller := routing.KeepCalling(t, victim.Path+lab.Linger)
		dead := routingKillPod(t, ns, caller.Pod())
		caller.WaitFor(t, "an answer from another pod", func(a routing.Answer) bool { return a.Pod != dead.Name })
		routingWaitPool(t, ns)
		routingRequireNoCallReaches(t, other.For(t).PodWithIP(dead.Status.PodIP, lab.Record), other.For(t), victim)
	})

	t.Run("the executor hangs, and a dead pod's IP goes to another tenant", func(t *testing.T) {
		caller, steady := routing.KeepCalling(t, victim.Path+lab.Linger), routingUseSteadily(t, ns.For(t))
		routingWaitPool(t, ns)
		hung := routingHangExecutor(t)
		began := time.Now()
		dead := routingKillPod(t, ns, caller.Pod())
		routingRequireNoCallReaches(t, other.For(t).PodWithIP(dead.Status.PodIP, lab.Record), other.For(t), victim)
		routingRequireAnswers(t, steady, began)
		assert.True(t, hung.Alive(), "the executor was replaced, so it did not hang throughout")
	})

	t.Run("the executor is gone", func(t *testing.T) {
		lab.Settle(t)
		steady := routingUseSteadily(t, ns.For(t))
		scaleExecutor("0")
		lab.Run(t, "kubectl", "-n", lab.FissionNamespace(), "wait", "--for=delete", "pod", "-l", "svc=executor", "--timeout", lab.Timeout.String())
		routingRequireAnswers(t, steady, time.Now())
	})
}

// routingUseSteadily keeps calling a function in a pod of the pool, and one behind a Service.
func routingUseSteadily(t *testing.T, ns *lab.Namespace) (callers []*routing.Caller) {
	for _, function := range []lab.Endpoint{ns.Deploy(lab.Function{}), ns.Deploy(lab.Function{Executor: fv1.ExecutorTypeContainer})} {
		lab.WaitServed(t, function.Path, function.Code)
		callers = append(callers, routing.KeepCalling(t, function.Path+lab.Linger))
	}
	return callers
}

func routingRequireAnswers(t *testing.T, callers []*routing.Caller, outageBegan time.Time) {
	t.Helper()
	for _, caller := range callers {
		caller.WaitForCallAfter(t, outageBegan.Add(routingOutage))
		caller.AssertNoFailure(t)
	}
}

// routingHangExecutor stops the executor's sidecar until the test ends.
func routingHangExecutor(t *testing.T) lab.Process {
	agent := lab.Agent(t, lab.ComponentPod(t, "executor"))
	agent.Signal(t, syscall.SIGSTOP)
	t.Cleanup(func() {
		if agent.Alive() {
			agent.Signal(t, syscall.SIGCONT)
		}
	})
	return agent
}

func routingKillPod(t *testing.T, ns *lab.Namespace, name string) *corev1.Pod {
	pods := lab.Kube.CoreV1().Pods(ns.Name)
	pod, err := pods.Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	require.NoError(t, pods.Delete(t.Context(), name, metav1.DeleteOptions{}))
	return pod
}

// routingWaitPool waits until the pool has replaced the pod that was taken, so that no pod is about to get an IP.
func routingWaitPool(t *testing.T, ns *lab.Namespace) {
	lab.Eventually(t, "the pool's pod to have an IP", func() error {
		if pods := lab.Pods(t, ns.Name, "managed=true"); !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.PodIP != "" }) {
			return fmt.Errorf("none of %d pods has one", len(pods))
		}
		return nil
	})
}

// routingRequireNoCallReaches calls a function whose dead pod had the IP that a lab.Record pod has now.
func routingRequireNoCallReaches(t *testing.T, heir *corev1.Pod, owner *lab.Namespace, function lab.Endpoint) {
	// For some seconds, the router's pod would still send to the dead pod's MAC address, and so hide a wrong call.
	router := strconv.Itoa(lab.Agent(t, lab.ComponentPod(t, "router")).PID)
	lab.Run(t, "nsenter", "--target", router, "--net", "ip", "neighbour", "flush", "to", heir.Status.PodIP)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	var calls sync.WaitGroup
	for range 8 {
		// With no executor there is no right answer, so only where the calls went is checked.
		calls.Go(func() { _, _ = routing.Fetch(ctx, lab.RouterURL(function.Path)) })
	}
	calls.Wait()

	lab.Eventually(t, "the other tenant's pod to answer", func() error {
		_, err := lab.Fetch("http://" + heir.Status.PodIP + ":8888/direct")
		return err
	})
	assert.Len(t, routing.WaitCalled(t, owner, heir.Name, "/direct"), 1, "the other tenant's pod has had only the test's own call")
}
