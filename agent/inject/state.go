package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/names"
)

const (
	// FingerprintAnnotation holds the Fingerprint of the Config that a pod was injected with.
	FingerprintAnnotation = names.AnnotationPrefix + "injection"
	// shapeAnnotation holds the ShapeOf that Config.
	shapeAnnotation = names.AnnotationPrefix + "shape"
	// RolledAnnotation on a pod template says what the workload was last rolled for.
	RolledAnnotation = names.AnnotationPrefix + "rolled-for"
	// OptOutLabel is the emergency exit, with the value "false" on a pod. The chart's webhook tests it too.
	OptOutLabel = names.AnnotationPrefix + "inject"
	// PrunerEnv is Fission's switch for its archive pruner, which is on unless this says false.
	PrunerEnv = "PRUNE_ENABLED"
)

// State says how a pod stands to a Config.
type State string

// The states.
const (
	// Foreign is a pod that is none of fission.Components.
	Foreign State = "foreign"
	// OptedOut is a pod of Fission's that has taken the emergency exit.
	OptedOut State = "opted out"
	// Missing is a pod of Fission's without the sidecar.
	Missing State = "missing"
	// Stale is a pod that was injected with another image, or with other settings of those that shape a pod.
	Stale State = "stale"
	// Current is a pod that has the shape which this Config gives it.
	Current State = "current"
)

// Outdated reports whether only a new pod would be as the Config asks.
func (s State) Outdated() bool { return s == Missing || s == Stale }

// StateOf judges a pod.
func (c Config) StateOf(pod *corev1.Pod) State {
	component, host := HostOf(pod)
	switch {
	case host == nil:
		return Foreign
	case optedOut(pod, component, host):
		return OptedOut
	case SidecarOf(pod) == nil:
		return Missing
	case pod.Annotations[shapeAnnotation] != c.ShapeOf(component):
		return Stale
	default:
		return Current
	}
}

// HostOf finds Fission's own container, which is nil in a Foreign pod.
func HostOf(pod *corev1.Pod) (fission.Component, *corev1.Container) {
	component, known := fission.ComponentOf(pod.Labels, pod.Spec.ServiceAccountName)
	if !known {
		return fission.Component{}, nil
	}
	return component, named(pod.Spec.Containers, component.Container)
}

// SidecarOf finds our sidecar, or returns nil.
func SidecarOf(pod *corev1.Pod) *corev1.Container {
	return named(pod.Spec.InitContainers, names.Product)
}

// PodOf is the pod that a template would make. It shares the template's maps and slices.
func PodOf(template *corev1.PodTemplateSpec) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// The storage service may opt out only with its pruner off, or the exit would cost archives.
func optedOut(pod *corev1.Pod, component fission.Component, host *corev1.Container) bool {
	return pod.Labels[OptOutLabel] == "false" && (component != fission.Storage || fission.ContainerEnv(host)(PrunerEnv) == "false")
}

func named(containers []corev1.Container, name string) *corev1.Container {
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return &containers[i]
	}
	return nil
}
