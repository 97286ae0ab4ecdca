package injection

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

const standbyFlag = "--standby"

// Standby derives a standby's template from the executor's. It has the sidecar as its main container, and no
// Fission container. The template is nil if Fission's own executor serves the managed namespaces.
// shape is a hash that changes only when running pods must be replaced.
func (c Config) Standby(executor *corev1.PodTemplateSpec) (_ *corev1.PodTemplateSpec, shape string, _ error) {
	chosen := c.Settings.Standbys
	c.Resources, c.ComponentResources = c.resourcesOf(fission.Executor), map[string]corev1.ResourceRequirements{fission.Executor.Name: chosen.Resources}
	pod, err := c.Inject(PodOf(executor))
	if err != nil {
		return nil, "", err
	}
	_, container := FissionContainerOf(pod)
	if SidecarOf(pod) == nil || !c.takesOverPorts(container) {
		return nil, "", nil
	}

	runner, containerName := *SidecarOf(pod), container.Name
	runner.Args = slices.Concat([]string{"agent", "--component", fission.Executor.Name, standbyFlag}, runner.Args[slices.Index(runner.Args, "--"):])
	runner.Ports = []corev1.ContainerPort{{Name: names.Product, ContainerPort: names.AdminPort, Protocol: corev1.ProtocolTCP}}
	// A standby reads Fission's list of namespaces from the executor's Deployment, so a change to it replaces no pod.
	runner.Env = slices.DeleteFunc(runner.Env, isVariable(fission.ResourceNamespacesEnv))
	others := slices.DeleteFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == containerName || isOurs(c) })
	pod.Spec.Containers = slices.Insert(others, 0, runner)

	// Without the svc label, neither Fission's Services nor the webhook treat the pod as an executor.
	delete(pod.Labels, fission.SvcLabel)
	maps.Copy(pod.Labels, names.StandbyLabels())
	for _, key := range []string{fingerprintAnnotation, shapeAnnotation, RolledAnnotation, "kubectl.kubernetes.io/restartedAt"} {
		delete(pod.Annotations, key)
	}
	pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector: &metav1.LabelSelector{MatchLabels: names.StandbyLabels()}, MatchLabelKeys: []string{"pod-template-hash"},
	}}
	// A standby is of most use on another node than the executor's pod.
	affinity := cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	apart := cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{})
	apart.PreferredDuringSchedulingIgnoredDuringExecution = append(apart.PreferredDuringSchedulingIgnoredDuringExecution, corev1.WeightedPodAffinityTerm{
		Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{
			TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{fission.SvcLabel: fission.Executor.Svc}},
		},
	})
	pod.Spec.Affinity, affinity.PodAntiAffinity = affinity, apart
	if len(chosen.NodeSelector) > 0 {
		pod.Spec.NodeSelector = chosen.NodeSelector
	}
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, chosen.Tolerations...)
	pod.Spec.PriorityClassName = cmp.Or(chosen.PriorityClassName, pod.Spec.PriorityClassName)

	template := &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	return template, c.shapeOfStandby(template), nil
}

// shapeOfStandby hashes the template without the settings that a running pod can reload.
func (c Config) shapeOfStandby(template *corev1.PodTemplateSpec) string {
	template = template.DeepCopy()
	runner := &template.Spec.Containers[0]
	runner.Env = slices.DeleteFunc(runner.Env, isVariable(names.SettingsEnv))
	digest := sha256.Sum256(append(mustJSON(template), c.ShapeOf(fission.Executor)...))
	return hex.EncodeToString(digest[:8])
}
