package executor

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

// Watches caches the objects from which function pods are made, and those pods, in all namespaces.
type Watches struct {
	Functions    *mirror.Mirror[*fission.Function]
	Environments *mirror.Mirror[*fission.Environment]
	Deployments  *mirror.Mirror[*appsv1.Deployment]
	Pods         *mirror.Mirror[*corev1.Pod]
}

func newWatches(d Dependencies) (w Watches, err error) {
	if w.Functions, err = fission.Functions.Mirror(d.Config); err != nil {
		return w, err
	}
	if w.Environments, err = fission.Environments.Mirror(d.Config); err != nil {
		return w, err
	}
	w.Deployments = mirror.New(mirror.Select(d.Client.AppsV1().RESTClient(), "deployments", "", fission.FunctionSelector, ""), &appsv1.Deployment{}, trimDeployment)
	w.Pods = mirror.New(mirror.Select(d.Client.CoreV1().RESTClient(), "pods", "", fission.FunctionSelector, ""), &corev1.Pod{}, TrimPod)
	w.Functions.OnNamespaceChange(d.Queue.Add)
	w.Environments.OnNamespaceChange(d.Queue.Add)
	w.Deployments.OnNamespaceChange(d.Queue.Add)
	w.Pods.OnNamespaceChange(d.Queue.Add)
	d.Tasks.Watch(w.Deployments, w.Pods)
	if d.Serving == fission.ByShards || d.IsShardPod {
		d.Tasks.Watch(w.Functions, w.Environments)
	} else {
		d.Tasks.WatchInBackground(w.Functions, w.Environments)
	}
	return w, nil
}

func trimDeployment(d *appsv1.Deployment) {
	d.Labels, d.Annotations, d.OwnerReferences = nil, nil, nil
	d.Spec = appsv1.DeploymentSpec{Replicas: d.Spec.Replicas}
	d.Status.Conditions = slices.DeleteFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type != appsv1.DeploymentReplicaFailure || c.Status != corev1.ConditionTrue
	})
}

// TrimPod keeps a pod's ServiceAccount, and the containers that wait for their image.
func TrimPod(pod *corev1.Pod) {
	pod.Labels, pod.Annotations = nil, nil
	pod.Spec = corev1.PodSpec{ServiceAccountName: pod.Spec.ServiceAccountName}
	pod.Status = corev1.PodStatus{ContainerStatuses: slices.DeleteFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
		func(c corev1.ContainerStatus) bool {
			return c.State.Waiting == nil || !strings.Contains(c.State.Waiting.Reason, "Image")
		})}
}

// HasPods reports whether the namespace has function pods, or should have.
func (w Watches) HasPods(namespace string) bool {
	return slices.ContainsFunc(w.Pods.In(namespace), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil }) ||
		slices.ContainsFunc(w.Deployments.In(namespace), func(d *appsv1.Deployment) bool { return ptr.Deref(d.Spec.Replicas, 1) > 0 })
}

func isPool(deployment string) bool { return strings.HasPrefix(deployment, "poolmgr-") }

// servingReplicas is the scale of a newdeploy or container function's Deployment, or zero if it has no available pod.
func (w Watches) servingReplicas(namespace, deployment string) int32 {
	d, found := w.Deployments.Get(namespace, deployment)
	if !found || isPool(deployment) || d.Status.AvailableReplicas == 0 {
		return 0
	}
	return ptr.Deref(d.Spec.Replicas, 1)
}
