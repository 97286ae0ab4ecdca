package lab

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Pods lists the pods that match a label selector and are not being deleted.
func Pods(t testing.TB, namespace, selector string) []corev1.Pod {
	t.Helper()
	pods, err := Kube.CoreV1().Pods(namespace).List(background, metav1.ListOptions{LabelSelector: selector})
	require.NoError(t, err)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// ComponentPod waits for a ready pod of one of Fission's components, such as "executor" or "router".
func ComponentPod(t testing.TB, component string) *corev1.Pod {
	t.Helper()
	var found corev1.Pod
	Eventually(t, "a ready "+component, func() error {
		pods := Pods(t, FissionNamespace(), "svc="+component)
		for _, found = range pods {
			if IsReady(&found) {
				return nil
			}
		}
		return fmt.Errorf("none of %d pods is ready", len(pods))
	})
	return &found
}

// IsReady reports whether a pod is Ready and not being deleted.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// PodState changes if the pod is replaced or any of its containers restarts.
type PodState struct {
	UID      types.UID
	Restarts int32
}

// Snapshot maps the names of the matching pods to their states. Compare two with assert.Equal.
func Snapshot(t testing.TB, namespace, selector string) map[string]PodState {
	t.Helper()
	snapshot := map[string]PodState{}
	for _, pod := range Pods(t, namespace, selector) {
		state := PodState{UID: pod.UID}
		for _, status := range containerStatuses(&pod) {
			state.Restarts += status.RestartCount
		}
		snapshot[pod.Name] = state
	}
	return snapshot
}

// SidecarOf is nil if the pod has none.
func SidecarOf(pod *corev1.Pod) *corev1.Container {
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == Sidecar }); i >= 0 {
		return &containers[i]
	}
	return nil
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// Log is all that a container has logged since it last started.
func Log(t testing.TB, pod *corev1.Pod, container string) string {
	t.Helper()
	log, err := readLog(pod, container)
	require.NoError(t, err)
	return log
}

func readLog(pod *corev1.Pod, container string) (string, error) {
	log, err := Kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: container}).DoRaw(background)
	return string(log), err
}

// Admin gets a path of the admin port of a component's sidecar.
func Admin(t testing.TB, component, path string) Response {
	t.Helper()
	response, err := Fetch("http://" + ComponentPod(t, component).Status.PodIP + ":8891" + path)
	require.NoError(t, err)
	return response
}
