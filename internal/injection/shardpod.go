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

const (
	shardPodFlag = "--shard-pod"
	// shardPodGraceSeconds is long enough to move a full pod's namespaces to other pods, a few at a time.
	shardPodGraceSeconds = 600
)

// ShardPod derives a shard pod's template from the executor's. A shard pod only runs executor shards, with the
// sidecar as its main container. The template is nil if the executor would have no shards.
// shape is a hash that changes only when running pods must be replaced.
func (c Config) ShardPod(executor *corev1.PodTemplateSpec) (_ *corev1.PodTemplateSpec, shape string, _ error) {
	chosen := c.Settings.ShardPods
	c.ComponentResources = map[string]corev1.ResourceRequirements{fission.Executor.Name: chosen.Resources}
	pod, err := c.Inject(PodOf(executor))
	if err != nil {
		return nil, "", err
	}
	_, container := FissionContainerOf(pod)
	if SidecarOf(pod) == nil || !c.takesOverPorts(container) {
		return nil, "", nil
	}

	runner, containerName := *SidecarOf(pod), container.Name
	runner.RestartPolicy = nil
	runner.Args = slices.Concat([]string{"agent", "--component", fission.Executor.Name, shardPodFlag}, runner.Args[slices.Index(runner.Args, "--"):])
	runner.Ports = []corev1.ContainerPort{{Name: names.Product, ContainerPort: names.AdminPort, Protocol: corev1.ProtocolTCP}}
	// A shard pod reads Fission's list of namespaces from the executor's Deployment, so a change to it replaces no pod.
	runner.Env = slices.DeleteFunc(runner.Env, isVariable(fission.ResourceNamespacesEnv))
	pod.Spec.InitContainers = slices.DeleteFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == names.Product })
	pod.Spec.Containers = slices.Insert(slices.DeleteFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == containerName }), 0, runner)

	// Without the svc label, neither Fission's Services nor the webhook treat the pod as an executor.
	delete(pod.Labels, fission.SvcLabel)
	maps.Copy(pod.Labels, names.ShardPodLabels())
	for _, key := range []string{fingerprintAnnotation, shapeAnnotation, RolledAnnotation, "kubectl.kubernetes.io/restartedAt"} {
		delete(pod.Annotations, key)
	}
	pod.Spec.TerminationGracePeriodSeconds = new(int64(shardPodGraceSeconds))
	pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector: &metav1.LabelSelector{MatchLabels: names.ShardPodLabels()}, MatchLabelKeys: []string{"pod-template-hash"},
	}}
	if len(chosen.NodeSelector) > 0 {
		pod.Spec.NodeSelector = chosen.NodeSelector
	}
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, chosen.Tolerations...)
	pod.Spec.PriorityClassName = cmp.Or(chosen.PriorityClassName, pod.Spec.PriorityClassName)

	template := &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	return template, c.shapeOfShardPod(template), nil
}

// shapeOfShardPod hashes the template without the settings that a running pod can reload.
func (c Config) shapeOfShardPod(template *corev1.PodTemplateSpec) string {
	template = template.DeepCopy()
	runner := &template.Spec.Containers[0]
	runner.Env = slices.DeleteFunc(runner.Env, isVariable(names.SettingsEnv))
	digest := sha256.Sum256(append(mustJSON(template), c.ShapeOf(fission.Executor)...))
	return hex.EncodeToString(digest[:8])
}
