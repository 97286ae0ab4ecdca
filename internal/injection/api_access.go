package injection

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

const (
	tokenPath = "/var/run/secrets/kubernetes.io/serviceaccount" //nolint:gosec // A path, not a credential.
	// noTokenVolume is empty. Kubernetes gives no token to a container that has another volume at tokenPath.
	noTokenVolume     = names.Product + "-no-token"
	routerTokenVolume = names.Product + "-token"
)

var filterKubeconfig = corev1.EnvVar{Name: "KUBECONFIG", Value: names.SharedKubeconfig}

// hideToken takes the ServiceAccount's token from the storage container, which serves any of its files to whoever reaches
// its port. It needs the API server only for its own pruner.
func hideToken(pod *corev1.Pod, container *corev1.Container) {
	container.VolumeMounts = append(slices.DeleteFunc(container.VolumeMounts, isTokenMount), corev1.VolumeMount{Name: noTokenVolume, MountPath: tokenPath, ReadOnly: true})
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: noTokenVolume, VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{}}})
}

func restoreToken(container, sidecar *corev1.Container) {
	container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, isTokenMount)
	if i := slices.IndexFunc(sidecar.VolumeMounts, isTokenMount); i >= 0 {
		container.VolumeMounts = append(container.VolumeMounts, sidecar.VolumeMounts[i])
	}
}

func isTokenMount(m corev1.VolumeMount) bool { return m.MountPath == tokenPath }

// addRouterToken gives the router's sidecar a token that only the executor accepts.
func addRouterToken(pod *corev1.Pod, sidecar *corev1.Container) {
	folder, file, _ := strings.Cut(names.RouterToken[1:], "/")
	sidecar.VolumeMounts = append(sidecar.VolumeMounts, corev1.VolumeMount{Name: routerTokenVolume, MountPath: "/" + folder, ReadOnly: true})
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: routerTokenVolume, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Audience: slots.Audience, Path: file}}},
	}}})
}

// CallsExecutorShards is true for a router of an earlier release, which the executor of this one cannot serve.
func CallsExecutorShards(pod *corev1.Pod) bool {
	sidecar := SidecarOf(pod)
	return sidecar != nil && slices.Contains(sidecar.Args, frontRoutesFlag) &&
		!slices.ContainsFunc(sidecar.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == routerTokenVolume })
}

// filtersAPI is true for the components of Fission 1.27 that never stop serving a namespace by themselves.
func (c Config) filtersAPI(component fission.Component, container *corev1.Container) bool {
	return c.Settings.Mode != settings.ProvisionOnly && fission.ContainerEnv(container)(fission.TenancyModeEnv) == "dynamic" &&
		component != fission.Executor && component != fission.Storage && !slices.ContainsFunc(container.Env, isVariable(filterKubeconfig.Name))
}

func routeThroughFilter(container, sidecar *corev1.Container) {
	container.Env = append(container.Env, filterKubeconfig)
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: sharedVolume, MountPath: names.SharedDir, ReadOnly: true})
	// Fission does not try again if its first request fails. The kubelet starts it only when this hook has ended.
	sidecar.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{
		Exec: &corev1.ExecAction{Command: []string{names.SharedBinary, "agent", "probe", "--wait", names.LivePath}},
	}}
}

func removeFilter(container *corev1.Container) {
	container.Env = slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool { return v == filterKubeconfig })
	container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, isSharedMount)
}
