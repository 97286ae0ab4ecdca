package install

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/names"
)

// IsReady reports whether the pod is Ready and not terminating. It ignores container states, which stay Running on a lost node.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// IsReadyShardPod reports whether the pod is a shard pod that can be queried for its shards.
func IsReadyShardPod(pod *corev1.Pod) bool { return names.IsShardPod(pod.Labels) && IsReady(pod) }
