package faults

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

func evict(t *testing.T, pods ...*corev1.Pod) {
	t.Helper()
	for _, pod := range pods {
		require.NoError(t, lab.Kube.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
	}
}

// replace makes a change that replaces a component's pod, and waits until the old one is gone and the new one is Ready.
func replace(t *testing.T, component string, change ...string) {
	t.Helper()
	old := lab.ComponentPod(t, component)
	lab.Kubectl(t, change...)
	awaitGone(t, old)
	lab.ComponentPod(t, component)
}

func awaitGone(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	lab.Kubectl(t, "wait", "--for=delete", "pod/"+pod.Name, "--timeout=2m")
}

// signal signals the first process of a container.
func signal(t *testing.T, pod *corev1.Pod, container string, signal syscall.Signal) {
	t.Helper()
	if container == lab.Sidecar {
		lab.Agent(t, pod).Signal(t, signal)
		return
	}
	lab.Processes(t, pod, container)[0].Signal(t, signal)
}

func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return statuses[slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == container })]
}

// awaitRestart waits until the container has been started again since the pod was read.
func awaitRestart(t *testing.T, pod *corev1.Pod, container string) {
	t.Helper()
	lab.Eventually(t, "container "+container+" to restart", func() error {
		now, err := lab.Kube.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
		if err == nil && statusOf(now, container).RestartCount == statusOf(pod, container).RestartCount {
			return errors.New("it has not")
		}
		return err
	})
}

// Crash kills containers of a component's pod, and waits until the pod is Ready again.
func Crash(t *testing.T, component string, containers ...string) {
	t.Helper()
	pod := lab.ComponentPod(t, component)
	for _, container := range containers {
		signal(t, pod, container, syscall.SIGKILL)
	}
	for _, container := range containers {
		awaitRestart(t, pod, container)
	}
	lab.ComponentPod(t, component)
}

// awaitSuccessor waits for a pod of the component other than old that passes a check.
func awaitSuccessor(t *testing.T, old *corev1.Pod, what string, check func(*corev1.Pod) bool) (successor *corev1.Pod) {
	t.Helper()
	lab.Eventually(t, "a new pod that "+what, func() error {
		for _, pod := range lab.Pods(t, old.Namespace, "svc="+old.Labels["svc"]) {
			if pod.UID != old.UID && check(&pod) {
				successor = &pod
				return nil
			}
		}
		return errors.New("there is none")
	})
	return successor
}

func leaseOf(t *testing.T, component string) coordinationv1.LeaseSpec {
	t.Helper()
	lease, err := lab.Kube.CoordinationV1().Leases(lab.FissionNamespace()).Get(t.Context(), "nswatcher-"+component, metav1.GetOptions{})
	require.NoError(t, err)
	return lease.Spec
}

// holdsLease is a check for awaitSuccessor.
func holdsLease(t *testing.T) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		holder := leaseOf(t, pod.Labels["svc"]).HolderIdentity
		return holder != nil && *holder == pod.Name
	}
}

// awaitNewPod waits until a function is served by none of the pods that it had before.
func awaitNewPod(t *testing.T, namespace string, function lab.Endpoint, before map[string]lab.PodState) {
	t.Helper()
	lab.Eventually(t, "a new pod for "+function.Path, func() error {
		pods := podsOf(t, namespace, function)
		for name := range pods {
			if _, old := before[name]; old {
				return fmt.Errorf("%s is still there", name)
			}
		}
		if len(pods) == 0 {
			return errors.New("it has none")
		}
		return nil
	})
}

func podsOf(t *testing.T, namespace string, function lab.Endpoint) map[string]lab.PodState {
	t.Helper()
	return lab.Snapshot(t, namespace, "functionName="+function.Name)
}
