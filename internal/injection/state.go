package injection

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

const (
	// fingerprintAnnotation holds the Fingerprint of the Config that a pod was injected with.
	fingerprintAnnotation = names.AnnotationPrefix + "injection"
	// shapeAnnotation holds the result of ShapeOf for that Config.
	shapeAnnotation = names.AnnotationPrefix + "shape"
	// RolledAnnotation on a pod template identifies the injector's last rollout. Changing it starts a new one.
	RolledAnnotation = names.AnnotationPrefix + "rolled-for"
	// OptOutLabel set to "false" disables injection for a pod. The chart's webhook configuration checks it too.
	OptOutLabel = names.AnnotationPrefix + "inject"
	// PrunerEnv is the variable that controls Fission's archive pruner, which runs unless it is false.
	PrunerEnv = "PRUNE_ENABLED"
)

// State describes a pod's injection, compared with a Config.
type State string

// The states.
const (
	// Foreign is a pod that neither needs nor has the sidecar.
	Foreign State = "foreign"
	// OptedOut is a Fission pod that has injection disabled by OptOutLabel.
	OptedOut State = "opted out"
	// Missing is a Fission pod without the sidecar.
	Missing State = "missing"
	// Stale is a pod that was injected with another image, or with old values of settings that need a new pod.
	Stale State = "stale"
	// Current is a pod whose injection is up to date.
	Current State = "current"
)

// Outdated reports whether the pod must be replaced to match the Config.
func (s State) Outdated() bool { return s == Missing || s == Stale }

// StateOf compares a pod's injection with the Config.
func (c Config) StateOf(pod *corev1.Pod) State {
	component, container := FissionContainerOf(pod)
	switch {
	case container == nil:
		return Foreign
	case !component.NeedsSidecar(fission.ContainerEnv(container)):
		if SidecarOf(pod) != nil {
			return Stale
		}
		return Foreign
	case optedOut(pod, component, container):
		return OptedOut
	case SidecarOf(pod) == nil:
		return Missing
	case pod.Annotations[shapeAnnotation] != c.ShapeOf(component):
		return Stale
	default:
		return Current
	}
}

// FissionContainerOf returns the pod's component and its Fission container. The container is nil in another application's pod.
func FissionContainerOf(pod *corev1.Pod) (fission.Component, *corev1.Container) {
	component, known := fission.ComponentOf(pod.Labels, pod.Spec.ServiceAccountName)
	if !known {
		return fission.Component{}, nil
	}
	return component, named(pod.Spec.Containers, component.Container)
}

// SidecarOf finds our sidecar, or returns nil.
func SidecarOf(pod *corev1.Pod) *corev1.Container {
	return cmp.Or(named(pod.Spec.InitContainers, names.Product), named(pod.Spec.Containers, names.Product))
}

// SidecarStatusOf is zero until the kubelet has reported on the sidecar.
func SidecarStatusOf(pod *corev1.Pod) corev1.ContainerStatus {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == names.Product {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// PodOf is the pod that a template would make. It shares the template's maps and slices.
func PodOf(template *corev1.PodTemplateSpec) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// The storage service may opt out only with its pruner off, because that pruner deletes managed namespaces' archives.
func optedOut(pod *corev1.Pod, component fission.Component, container *corev1.Container) bool {
	return pod.Labels[OptOutLabel] == "false" && (component != fission.Storage || fission.ContainerEnv(container)(PrunerEnv) == "false")
}

func named(containers []corev1.Container, name string) *corev1.Container {
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return &containers[i]
	}
	return nil
}
