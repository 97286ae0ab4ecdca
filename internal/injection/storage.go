package injection

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/fission"
)

// RunsFissionPruner reports whether the pod is a running storage service with Fission's own pruner on.
// Fission takes a missing or malformed value to mean on.
func RunsFissionPruner(pod *corev1.Pod) bool {
	component, container := FissionContainerOf(pod)
	if component != fission.Storage || container == nil || pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
		return false
	}
	on, err := strconv.ParseBool(fission.ContainerEnv(container)(PrunerEnv))
	return on || err != nil
}

// FissionPruners returns the pods that run Fission's own pruner, sorted by name.
func FissionPruners(pods []*corev1.Pod) []*corev1.Pod {
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !RunsFissionPruner(pod) })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}
