package injection

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/fission"
)

// RunsFissionPruner reports whether the pod is a running storage service with Fission's own pruner on.
// Fission takes a missing or malformed value to mean on.
func RunsFissionPruner(pod *corev1.Pod) bool {
	component, host := HostOf(pod)
	if component != fission.Storage || host == nil || pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
		return false
	}
	on, err := strconv.ParseBool(fission.ContainerEnv(host)(PrunerEnv))
	return on || err != nil
}
