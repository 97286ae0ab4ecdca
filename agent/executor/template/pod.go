package template

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

const (
	// FetcherContainer is the name of the container that loads a function into the runtime.
	FetcherContainer = "fetcher"
	// RuntimeAnnotation on a pod names the container that runs the function. kubectl logs and exec follow it too.
	RuntimeAnnotation = "kubectl.kubernetes.io/default-container"

	codeFolder, secretsFolder, configMapsFolder = "/userfunc", "/secrets", "/configs"
	// usualGraceSeconds is for an Environment that sets no grace period. It covers a call with Fission's default timeout.
	usualGraceSeconds = 60
)

// runtimePod assembles a pod in the order in which Fission does. runtime has the fields that depend on the executor type.
func (s Settings) runtimePod(environment *fission.Environment, runtime corev1.Container, graceSeconds int64, fetcherFlags ...string) (corev1.PodSpec, error) {
	spec := &environment.Spec
	if spec.Unreadable != "" {
		return corev1.PodSpec{}, errors.New(spec.Unreadable)
	}
	runtime.Name, runtime.Image, runtime.ImagePullPolicy, runtime.Lifecycle = environment.Name, spec.Runtime.Image, s.runtimePullPolicy, linger(graceSeconds)
	if err := mergeContainer(&runtime, spec.Runtime.Container); err != nil {
		return corev1.PodSpec{}, fmt.Errorf("in runtime.container, %w", err)
	}
	pod := corev1.PodSpec{Containers: []corev1.Container{runtime}, ServiceAccountName: names.FetcherAccount, TerminationGracePeriodSeconds: &graceSeconds}
	// Like Fission, do without the administrator's patch where it does not fit.
	if patched, err := mergePod(pod, s.patch); err == nil {
		pod = patched
	}
	if spec.PullSecret != "" {
		pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: spec.PullSecret}}
	}
	s.addFetcher(&pod, fetcherFlags)
	pod, err := mergePod(pod, spec.Runtime.PodSpec)
	if err != nil {
		return pod, fmt.Errorf("in runtime.podspec, %w", err)
	}
	capLingering(&pod)
	return pod, nil
}

// linger keeps a container serving through the grace period, because runtimes drop their calls on SIGTERM.
func linger(seconds int64) *corev1.Lifecycle {
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}}}
}

// capLingering follows a podspec that shortens the grace period. The API server refuses a longer sleep, and some refuse none.
func capLingering(pod *corev1.PodSpec) {
	for _, container := range pod.Containers {
		if hooks := container.Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.Sleep != nil {
			if hooks.PreStop.Sleep.Seconds = min(hooks.PreStop.Sleep.Seconds, *pod.TerminationGracePeriodSeconds); hooks.PreStop.Sleep.Seconds <= 0 {
				hooks.PreStop = nil
			}
		}
	}
}

func graceOf(environment *fission.Environment, usual int64) int64 {
	if environment.Spec.GracePeriodSeconds <= 0 {
		return usual
	}
	return environment.Spec.GracePeriodSeconds
}

func (s Settings) addFetcher(pod *corev1.PodSpec, flags []string) {
	downward := func(file, field string) corev1.DownwardAPIVolumeFile {
		return corev1.DownwardAPIVolumeFile{Path: file, FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}
	}
	mounts := []corev1.VolumeMount{
		{Name: "userfunc", MountPath: codeFolder}, {Name: "secrets", MountPath: secretsFolder}, {Name: "configmaps", MountPath: configMapsFolder},
	}
	for _, mount := range mounts {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
	mounts = append(mounts, corev1.VolumeMount{Name: "podinfo", MountPath: "/etc/podinfo"})
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "podinfo", VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
		Items: []corev1.DownwardAPIVolumeFile{downward("name", "metadata.name"), downward("namespace", "metadata.namespace")},
	}}})
	pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, mounts...)

	probe := func(path string, period, failures int32) *corev1.Probe {
		return &corev1.Probe{InitialDelaySeconds: 1, PeriodSeconds: period, FailureThreshold: failures, ProbeHandler: corev1.ProbeHandler{
			HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(fission.FetcherPort)},
		}}
	}
	fetcher := *s.fetcher.DeepCopy()
	fetcher.Name, fetcher.VolumeMounts = FetcherContainer, mounts
	fetcher.Command = slices.Concat([]string{"/fetcher", "-secret-dir", secretsFolder, "-cfgmap-dir", configMapsFolder}, flags, []string{codeFolder})
	fetcher.ReadinessProbe, fetcher.LivenessProbe = probe("/readiness-healthz", 1, 30), probe("/healthz", 5, 3)
	// The end of its log says why a function did not load.
	fetcher.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	pod.Containers = append(pod.Containers, fetcher)
}
