package injection

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// disposableVolumesAnnotation lists the emptyDirs that do not keep Cluster Autoscaler from removing the pod's node.
const disposableVolumesAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"

// markVolumeDisposable adds our volume to that list or takes it off, and keeps the user's entries.
func markVolumeDisposable(pod *corev1.Pod, disposable bool) {
	volumes := slices.DeleteFunc(strings.Split(pod.Annotations[disposableVolumesAnnotation], ","), func(name string) bool { return name == "" || name == sharedVolume })
	if disposable {
		volumes = append(volumes, sharedVolume)
	}
	delete(pod.Annotations, disposableVolumesAnnotation)
	if len(volumes) > 0 {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, disposableVolumesAnnotation, strings.Join(volumes, ","))
	}
}
