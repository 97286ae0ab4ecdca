package install

import (
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// IsReadyShardPod reports whether the pod is a shard pod that can be queried for its shards.
func IsReadyShardPod(pod *corev1.Pod) bool {
	return names.IsShardPod(pod.Labels) && fission.IsPodReady(pod)
}
