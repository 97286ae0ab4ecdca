package install

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/names"
)

// IsReady is false for a pod on a lost node, whose containers still count as running, and for one that is stopping.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// IsReadyShardPod reports whether the pod can be asked for its shards.
func IsReadyShardPod(pod *corev1.Pod) bool { return names.IsShardPod(pod.Labels) && IsReady(pod) }
