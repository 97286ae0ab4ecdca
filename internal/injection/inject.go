// Package injection adds the nswatcher sidecar to Fission's pods. Only DryRun calls the API server.
// The injector's webhook applies it to new pods, and `nswatcher inject` applies it to manifests.
package injection

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

const (
	copyContainer = names.Product + "-copy"
	sharedVolume  = names.Product + "-shared"

	frontRoutesFlag   = "--front-routes"
	frontMetricsFlag  = "--front-metrics"
	frontArchivesFlag = "--front-archives"
	frontAPIFlag      = "--front-api"
)

// Inject returns a copy of the pod with the sidecar added, replacing any earlier injection.
// Another application's pod is returned unchanged. One that is OptedOut, or needs no sidecar, is returned without it.
func (c Config) Inject(original *corev1.Pod) (*corev1.Pod, error) {
	pod := original.DeepCopy()
	component, container := FissionContainerOf(pod)
	if container == nil && component.Name != "" {
		return nil, fmt.Errorf("the pod is Fission's %s, but has no container %q: keep the name that Fission's chart gives it", component.Name, component.Container)
	}
	if container == nil {
		return pod, nil
	}
	container = strip(pod, container)
	if optedOut(pod, component, container) || !component.NeedsSidecar(fission.ContainerEnv(container)) {
		return pod, nil
	}
	if len(container.Command) == 0 {
		return nil, fmt.Errorf("container %q has no command, so nswatcher cannot tell what to run for a managed namespace: set it as Fission's chart does", container.Name)
	}

	var flags []string
	var extraEnv []corev1.EnvVar
	if component == fission.Storage {
		extraEnv = append(extraEnv, turnPrunerOff(container))
	}
	if c.takesOverPorts(container) && component == fission.Router {
		if err := movePort(container, routerPortFlag, names.FissionPort, names.MovedRouterPort); err != nil {
			return nil, fmt.Errorf("%w, or set mode=%s", err, settings.ProvisionOnly)
		}
		// GKE's Ingress takes its health check from a readiness probe on the Service's port, so this one goes through the sidecar.
		moveProbe(container, container.ReadinessProbe, names.MovedRouterPort, names.FissionPort)
		addDrain(pod, container, c.Settings.Routes)
		flags = append(flags, frontRoutesFlag)
	}
	if c.takesOverPorts(container) && component == fission.Storage {
		if err := movePort(container, storagePortFlag, names.StoragePort, names.MovedStoragePort); err != nil {
			return nil, err
		}
		flags = append(flags, frontArchivesFlag)
	}
	if c.takesOverPorts(container) && component.Scraped && component.ServesNamespaces && moveMetrics(container) {
		flags = append(flags, frontMetricsFlag)
	}
	if c.takesOverPorts(container) && component == fission.Timer {
		allowToStop(pod, fission.LongestUsualCall)
	}
	if c.filtersAPI(component, container) {
		flags = append(flags, frontAPIFlag)
	}
	// Older versions of Prometheus do not discover the ports of a native sidecar.
	container.Ports = append(container.Ports, corev1.ContainerPort{Name: names.Product, ContainerPort: names.AdminPort, Protocol: corev1.ProtocolTCP})

	sidecar := c.sidecar(component, container, flags, extraEnv)
	pod.Spec.InitContainers = append(pod.Spec.InitContainers, c.copier(pod, component, container))
	// These come after the sidecar has copied the container.
	if slices.Contains(flags, frontArchivesFlag) {
		hideToken(pod, container)
	}
	if slices.Contains(flags, frontRoutesFlag) {
		addRouterToken(pod, &sidecar)
	}
	if slices.Contains(flags, frontAPIFlag) {
		routeThroughFilter(container, &sidecar)
	}
	addSidecar(pod, component, sidecar)
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: sharedVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	for _, secret := range c.PullSecrets {
		if !slices.Contains(pod.Spec.ImagePullSecrets, secret) {
			pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, secret)
		}
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, fingerprintAnnotation, c.Fingerprint())
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, shapeAnnotation, c.ShapeOf(component))
	markVolumeDisposable(pod, true)
	adaptToMesh(pod)
	return pod, nil
}

// Stock returns a copy of a Fission pod without the sidecar, labelled so that the webhook does not add it.
func Stock(original *corev1.Pod) *corev1.Pod {
	pod := WithoutSidecar(original)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, OptOutLabel, "false")
	return pod
}

// WithoutSidecar returns a copy of the pod as Fission's chart makes it, except that Fission's pruner is off.
func WithoutSidecar(original *corev1.Pod) *corev1.Pod {
	pod := original.DeepCopy()
	if component, container := FissionContainerOf(pod); container != nil {
		if container = strip(pod, container); component == fission.Storage {
			turnPrunerOff(container)
		}
	}
	return pod
}

// Admit is Inject for the webhook, which is invoked again after other admission plugins have run.
// It keeps their changes to our containers, such as default limits or a mirrored image.
func (c Config) Admit(original *corev1.Pod) (*corev1.Pod, error) {
	state := c.StateOf(original)
	if state == Current {
		pod := original.DeepCopy()
		adaptToMesh(pod)
		return pod, nil
	}
	pod, err := c.Inject(original)
	if err == nil && state == OptedOut {
		if component, container := FissionContainerOf(pod); component == fission.Router {
			delayStop(pod, container, c.Settings.Routes)
		}
	}
	return pod, err
}

// takesOverPorts reports whether the sidecar listens on Fission's ports. It need not if Fission serves managed namespaces itself.
func (c Config) takesOverPorts(container *corev1.Container) bool {
	return c.Settings.Mode != settings.ProvisionOnly && !slices.ContainsFunc(container.Env, isVariable(fission.TenancyModeEnv))
}

// strip undoes an injection, except for pull secrets and a longer grace period, which do no harm.
// It returns the Fission container, which may have moved in the list.
func strip(pod *corev1.Pod, container *corev1.Container) *corev1.Container {
	sidecar, name := SidecarOf(pod), container.Name
	if sidecar == nil {
		return container
	}
	restoreContainer(container, sidecar)
	container.Ports = slices.DeleteFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == names.Product })
	pod.Spec.InitContainers, pod.Spec.Containers = slices.DeleteFunc(pod.Spec.InitContainers, isOurs), slices.DeleteFunc(pod.Spec.Containers, isOurs)
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Name == sharedVolume || v.Name == noTokenVolume || v.Name == routerTokenVolume
	})
	delete(pod.Annotations, fingerprintAnnotation)
	delete(pod.Annotations, shapeAnnotation)
	markVolumeDisposable(pod, false)
	return named(pod.Spec.Containers, name)
}

func isOurs(c corev1.Container) bool { return c.Name == names.Product || c.Name == copyContainer }
