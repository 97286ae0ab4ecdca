package injection

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// imageUser is the user of nswatcher's image.
const imageUser int64 = 65532

// copier is the init container that copies our binary to a shared volume, because the sidecar runs Fission's image.
func (c Config) copier(pod *corev1.Pod, component fission.Component, container *corev1.Container) corev1.Container {
	security := restrictedSecurityContext(container)
	security.RunAsNonRoot, security.ReadOnlyRootFilesystem = new(true), new(true)
	user := security.RunAsUser
	if pod.Spec.SecurityContext != nil {
		user = cmp.Or(user, pod.Spec.SecurityContext.RunAsUser)
	}
	// Otherwise the user is the image's, or the one that OpenShift assigns.
	if user != nil && *user == 0 {
		security.RunAsUser = new(imageUser)
	}
	return corev1.Container{
		Name:            copyContainer,
		Image:           c.Image,
		ImagePullPolicy: c.PullPolicy,
		Args:            []string{"agent", "copy", names.SharedBinary},
		// It exits before the sidecar starts, so equal resources do not raise the pod's total.
		Resources:                c.resourcesBeside(component, c.followed(container)),
		VolumeMounts:             []corev1.VolumeMount{{Name: sharedVolume, MountPath: names.SharedDir}},
		SecurityContext:          security,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// sidecar copies the Fission container's image, environment and mounts, so that shards match the installed Fission.
func (c Config) sidecar(component fission.Component, container *corev1.Container, flags []string, extraEnv []corev1.EnvVar) corev1.Container {
	twin := container.DeepCopy()
	return corev1.Container{
		Name:            names.Product,
		Image:           twin.Image,
		ImagePullPolicy: twin.ImagePullPolicy,
		Command:         []string{names.SharedBinary},
		Args:            slices.Concat([]string{"agent", "--component", component.Name}, flags, []string{"--"}, twin.Command, twin.Args),
		WorkingDir:      twin.WorkingDir,
		EnvFrom:         twin.EnvFrom,
		Env:             slices.Concat(twin.Env, c.ownEnv(), extraEnv),
		Resources:       c.resourcesBeside(component, c.followed(container)),
		VolumeMounts: append(slices.DeleteFunc(twin.VolumeMounts, isSharedMount),
			corev1.VolumeMount{Name: sharedVolume, MountPath: names.SharedDir}),
		SecurityContext:          restrictedSecurityContext(container),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// addSidecar adds a native sidecar, which starts before the Fission container and stops after it. That costs the Fission
// container a second at each start. So the executor's is an ordinary container: static calls wait for Fission's executor, which needs no such order.
func addSidecar(pod *corev1.Pod, component fission.Component, sidecar corev1.Container) {
	if component == fission.Executor {
		pod.Spec.Containers = append(pod.Spec.Containers, sidecar)
		return
	}
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	pod.Spec.InitContainers = append(pod.Spec.InitContainers, sidecar)
}

func (c Config) ownEnv() []corev1.EnvVar {
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}}}
	}
	return []corev1.EnvVar{
		// The kubelet would expand $(NAME) in user-supplied text, so $ is written as a JSON escape.
		{Name: names.SettingsEnv, Value: strings.ReplaceAll(string(mustJSON(c.Settings)), "$", `\u0024`)},
		field(names.PodNameEnv, "metadata.name"),
		field(names.PodNamespaceEnv, "metadata.namespace"),
		field(names.PodUIDEnv, "metadata.uid"),
		field(names.PodIPEnv, "status.podIP"),
		{Name: names.MemoryLimitEnv, ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{
			Resource: "limits.memory", Divisor: resource.MustParse("1"),
		}}},
	}
}

// restrictedSecurityContext drops all privileges. It keeps the Fission container's user and seccomp profile, which the cluster already admits.
func restrictedSecurityContext(container *corev1.Container) *corev1.SecurityContext {
	security := cmp.Or(container.SecurityContext.DeepCopy(), &corev1.SecurityContext{})
	security.Privileged = nil
	security.AllowPrivilegeEscalation = new(false)
	security.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
	return security
}
