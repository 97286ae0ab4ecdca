package executor

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"nswatcher/agent/executor/template"
	"nswatcher/internal/fission"
)

// liveDigest is the annotation under which a cache keeps the digest of a spec that it has dropped.
// The API server accepts no such key, so it never comes from the cluster.
const liveDigest = "digest of the spec"

// maxQuoted bounds the text that is kept of a tenant's error.
const maxQuoted = 500

// keepDigest does nothing the second time that it sees an object.
func keepDigest(meta *metav1.ObjectMeta, digest func() string) {
	if !metav1.HasAnnotation(*meta, liveDigest) {
		metav1.SetMetaDataAnnotation(meta, liveDigest, digest())
	}
	meta.OwnerReferences = nil
}

// trimDeployment leaves the pods' annotations out of the digest, because kubectl rollout restart and other tools set some.
func trimDeployment(d *appsv1.Deployment) {
	replicas := d.Spec.Replicas
	keepDigest(&d.ObjectMeta, func() string {
		d.Spec.Replicas, d.Spec.Template.Annotations = nil, nil
		return template.Digest(d.Spec)
	})
	d.Spec = appsv1.DeploymentSpec{Replicas: replicas}
	d.Status = appsv1.DeploymentStatus{Conditions: slices.Clone(slices.DeleteFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type != appsv1.DeploymentReplicaFailure || c.Status != corev1.ConditionTrue
	}))}
}

func trimService(s *corev1.Service) {
	keepDigest(&s.ObjectMeta, func() string { return template.Digest(s.Spec) })
	s.Spec, s.Status = corev1.ServiceSpec{}, corev1.ServiceStatus{}
}

func trimAutoscaler(a *autoscalingv2.HorizontalPodAutoscaler) {
	keepDigest(&a.ObjectMeta, func() string { return template.Digest(a.Spec) })
	a.Spec, a.Status = autoscalingv2.HorizontalPodAutoscalerSpec{}, autoscalingv2.HorizontalPodAutoscalerStatus{}
}

// TrimPod keeps what says whose pod it is, what it has loaded, and whether its containers run.
// While the pod has a place on a node, Spec.Resources has the sum of its requests.
func TrimPod(pod *corev1.Pod) {
	pod.Labels = only(pod.Labels, fission.ExecutorTypeLabel, fission.PooledLabel, fission.EnvironmentUIDLabel, fission.FunctionNameLabel, fission.FunctionUIDLabel)
	pod.Annotations = only(pod.Annotations, template.EnvironmentAnnotation, template.InputsAnnotation, template.RuntimeAnnotation, containerAnnotation)
	spec := corev1.PodSpec{ServiceAccountName: pod.Spec.ServiceAccountName, NodeName: pod.Spec.NodeName}
	if spec.NodeName != "" && !fission.HasEnded(pod) {
		spec.Resources = &corev1.ResourceRequirements{Requests: resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})}
	}
	pod.Spec = spec

	status := corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			status.Conditions = []corev1.PodCondition{{Type: c.Type, Status: c.Status}}
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		for _, ended := range []*corev1.ContainerStateTerminated{c.State.Terminated, c.LastTerminationState.Terminated} {
			if ended != nil {
				ended.Message = lastError(ended.Message)
			}
		}
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, ContainerID: c.ContainerID, Ready: c.Ready, State: c.State, LastTerminationState: c.LastTerminationState,
		})
	}
	pod.Status = status
}

func only(all map[string]string, keys ...string) (kept map[string]string) {
	for _, key := range keys {
		if value, isSet := all[key]; isSet {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

var loggedError = regexp.MustCompile(`"error":("(?:[^"\\]|\\.)*")`)

// lastError picks the error from the end of a fetcher's log. Of any other text it keeps the beginning.
func lastError(text string) string {
	if found := loggedError.FindAllStringSubmatch(text, -1); len(found) > 0 {
		_ = json.Unmarshal([]byte(found[len(found)-1][1]), &text)
	}
	return quote(text)
}

// quote makes a tenant's text fit into one line of an Event.
func quote(text string) string {
	return strings.Join(strings.Fields(strings.ToValidUTF8(text[:min(len(text), maxQuoted)], "")), " ")
}
