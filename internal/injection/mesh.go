package injection

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nswatcher/internal/api/names"
)

// ProbeTimeoutSeconds is the timeout of the sidecar's probes.
const ProbeTimeoutSeconds = 5

// adaptToMesh orders our containers and sets the sidecar's probes. Any container that is neither
// Fission's nor ours is assumed to belong to a service mesh, so no list of meshes is needed.
//
// Our init containers go last, so that a proxy that is a native sidecar starts before ours and stops after it.
// Any other proxy starts later, but already captures the pod's ports, and HTTP probes may have been
// rewritten to go through it. With a mesh, the sidecar therefore uses exec probes.
//
// There is no startup probe, because it would delay the Fission container at every restart.
// On kubelet 1.35.0 to 1.35.3 it could also keep that container from restarting.
func adaptToMesh(pod *corev1.Pod) {
	var ours, others []corev1.Container
	for _, container := range pod.Spec.InitContainers {
		if isOurs(container) {
			ours = append(ours, container)
		} else {
			others = append(others, container)
		}
	}
	pod.Spec.InitContainers = slices.Concat(others, ours)

	meshed := len(others) > 0 || len(slices.DeleteFunc(slices.Clone(pod.Spec.Containers), isOurs)) > 1
	probe := func(path string, period, failures int32) *corev1.Probe {
		p := &corev1.Probe{PeriodSeconds: period, FailureThreshold: failures, SuccessThreshold: 1, TimeoutSeconds: ProbeTimeoutSeconds}
		if meshed {
			p.Exec = &corev1.ExecAction{Command: []string{names.SharedBinary, "agent", "probe", path}}
		} else {
			p.HTTPGet = &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(names.AdminPort), Scheme: corev1.URISchemeHTTP}
		}
		return p
	}
	sidecar := SidecarOf(pod)
	sidecar.LivenessProbe = probe(names.LivePath, 10, 6)
	sidecar.ReadinessProbe = probe(names.ReadyPath, 1, 3)
	if meshed {
		// Probe less often, because each exec probe starts a process.
		sidecar.ReadinessProbe = probe(names.ReadyPath, 3, 3)
	}
}
