package template

import (
	"errors"
	"fmt"
	"slices"

	"dario.cat/mergo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// mergeContainer lets the fields that are set in over replace those of base, and appends its lists.
func mergeContainer(base *corev1.Container, over *corev1.Container) error {
	if over == nil {
		return nil
	}
	if err := mergo.Merge(base, over.DeepCopy(), mergo.WithAppendSlice, mergo.WithOverride); err != nil {
		return err
	}
	// A handler may have only one action, so the user's replaces ours.
	if over.Lifecycle != nil && over.Lifecycle.PreStop != nil {
		base.Lifecycle.PreStop = over.Lifecycle.PreStop.DeepCopy()
	}
	return errors.Join(
		unique("port", base.Ports, func(p corev1.ContainerPort) string { return p.Name }),
		unique("variable", base.Env, func(v corev1.EnvVar) string { return v.Name }),
		unique("volume mount", base.VolumeMounts, func(m corev1.VolumeMount) string { return m.Name }),
		unique("volume device", base.VolumeDevices, func(d corev1.VolumeDevice) string { return d.Name }))
}

func unique[T any](what string, items []T, nameOf func(T) string) error {
	seen := sets.New[string]()
	for _, item := range items {
		if seen.Has(nameOf(item)) {
			return fmt.Errorf("the %s %q is given twice, or is one that Fission sets", what, nameOf(item))
		}
		seen.Insert(nameOf(item))
	}
	return nil
}

func mergeContainers(base, over []corev1.Container) ([]corev1.Container, error) {
	for _, container := range over {
		i := slices.IndexFunc(base, func(c corev1.Container) bool { return c.Name == container.Name })
		if i < 0 {
			base = append(base, container)
		} else if err := mergeContainer(&base[i], &container); err != nil {
			return nil, fmt.Errorf("in container %s, %w", container.Name, err)
		}
	}
	return base, nil
}

// mergePod returns base with over laid on it. Containers are matched by name, and keep their order. Lists are
// appended, a node selector only gains keys, and every other field that is set replaces the one in base.
func mergePod(base corev1.PodSpec, over *corev1.PodSpec) (corev1.PodSpec, error) {
	if over == nil {
		return base, nil
	}
	base, merged := *base.DeepCopy(), *over.DeepCopy()
	var containersErr, initErr error
	merged.Containers, containersErr = mergeContainers(base.Containers, merged.Containers)
	merged.InitContainers, initErr = mergeContainers(base.InitContainers, merged.InitContainers)
	merged.Volumes = slices.Concat(base.Volumes, merged.Volumes)
	merged.ImagePullSecrets = slices.Concat(base.ImagePullSecrets, merged.ImagePullSecrets)
	merged.Tolerations = slices.Concat(base.Tolerations, merged.Tolerations)
	merged.HostAliases = slices.Concat(base.HostAliases, merged.HostAliases)
	merged.NodeSelector = labels.Merge(merged.NodeSelector, base.NodeSelector)
	// A pod cannot be created with these.
	merged.EphemeralContainers = nil
	fillErr := mergo.Merge(&merged, base, mergo.WithoutDereference)
	return merged, errors.Join(containersErr, initErr, fillErr, unique("volume", merged.Volumes, func(v corev1.Volume) string { return v.Name }))
}
