package inject

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/names"
)

const (
	shardPodFlag = "--shard-pod"
	// shardPodGraceSeconds is enough to move a full pod's tenants a few at a time.
	shardPodGraceSeconds = 600
)

// ShardPod turns the template of Fission's executor into that of a pod which only runs executor shards: the sidecar
// alone, as an ordinary container. It returns nil for an executor that would have no shards.
// shape changes only when running pods must be replaced.
func (c Config) ShardPod(executor *corev1.PodTemplateSpec) (_ *corev1.PodTemplateSpec, shape string, _ error) {
	chosen := c.Settings.ShardPods
	c.ComponentResources = map[string]corev1.ResourceRequirements{fission.Executor.Name: chosen.Resources}
	pod, err := c.Inject(PodOf(executor))
	if err != nil {
		return nil, "", err
	}
	_, host := HostOf(pod)
	if SidecarOf(pod) == nil || !c.fronts(host) {
		return nil, "", nil
	}

	runner, hostName := *SidecarOf(pod), host.Name
	runner.RestartPolicy = nil
	runner.Args = slices.Concat([]string{"agent", "--component", fission.Executor.Name, shardPodFlag}, runner.Args[slices.Index(runner.Args, "--"):])
	runner.Ports = []corev1.ContainerPort{{Name: names.Product, ContainerPort: names.AdminPort, Protocol: corev1.ProtocolTCP}}
	// A shard pod reads Fission's list of namespaces from the executor's Deployment, so a change to it replaces no pod.
	runner.Env = slices.DeleteFunc(runner.Env, isVariable(fission.ResourceNamespacesEnv))
	pod.Spec.InitContainers = slices.DeleteFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == names.Product })
	pod.Spec.Containers = slices.Insert(slices.DeleteFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == hostName }), 0, runner)

	// Without the label svc, neither Fission's Services nor the webhook take the pod for an executor.
	delete(pod.Labels, fission.SvcLabel)
	maps.Copy(pod.Labels, names.ShardPodLabels())
	for _, key := range []string{FingerprintAnnotation, shapeAnnotation, RolledAnnotation, "kubectl.kubernetes.io/restartedAt"} {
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

// shapeOfShardPod leaves out the settings that reach a running pod.
func (c Config) shapeOfShardPod(template *corev1.PodTemplateSpec) string {
	template = template.DeepCopy()
	runner := &template.Spec.Containers[0]
	runner.Env = slices.DeleteFunc(runner.Env, isVariable(names.SettingsEnv))
	digest := sha256.Sum256(append(mustJSON(template), c.ShapeOf(fission.Executor)...))
	return hex.EncodeToString(digest[:8])
}
