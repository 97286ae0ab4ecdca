package install

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/names"
)

// IsReadyShardPod is false for one on a lost node, whose containers still count as running.
func IsReadyShardPod(pod *corev1.Pod) bool {
	return names.IsShardPod(pod.Labels) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
