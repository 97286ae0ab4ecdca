package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
)

const fetcherContainer = "fetcher"

// CannotCreate says why a Deployment's pods are refused, or returns nil.
func CannotCreate(deployment *appsv1.Deployment) *Failure {
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue && ptr.Deref(deployment.Spec.Replicas, 1) > 0 {
			return failuref(reasons.PodsRefused, "Deployment %s cannot create a pod: %s", deployment.Name, c.Message)
		}
	}
	return nil
}

// CannotStart says why a pod will not become ready by itself, or returns nil.
func CannotStart(pod *corev1.Pod) *Failure {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	because := func(reason, cause, detail string) *Failure {
		return failuref(reason, "pod %s cannot start: %s: %s", pod.Name, cause, detail)
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return because(c.Reason, c.Reason, c.Message)
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, ended := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{}), cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		// A container that keeps exiting is in CrashLoopBackOff for only a part of the time.
		keepsExiting := ended != nil && ended.ExitCode != 0 && !c.Ready && c.RestartCount > 1 || ended != nil && waiting.Reason == "CrashLoopBackOff"
		switch {
		case strings.Contains(waiting.Reason, "Image"):
			return because(reasons.ImageNotPulled, waiting.Reason, waiting.Message)
		case keepsExiting && c.Name == fetcherContainer && pod.Labels[fission.ExecutorTypeLabel] == fission.DeploymentExecutor:
			return because(reasons.FunctionNotLoaded, "the function does not load", strings.TrimSpace(ended.Message))
		case keepsExiting:
			return because(reasons.RuntimeExited, "container "+c.Name+" keeps exiting", fmt.Sprintf("code %d (%s)", ended.ExitCode, ended.Reason))
		case IsStuck(waiting):
			return because(reasons.PodsRefused, waiting.Reason, waiting.Message)
		}
	}
	return nil
}

// IsStuck is false for a container that is only being created.
func IsStuck(waiting *corev1.ContainerStateWaiting) bool {
	return waiting.Reason != "" && waiting.Reason != "PodInitializing" && waiting.Reason != "ContainerCreating"
}

// fault says why the Deployment will get no ready pod of its latest template. Older pods run older code.
func (w *workload) fault() (fault *Failure) {
	if w.deployment == nil {
		return nil
	}
	latest := labels.SelectorFromValidatedSet(w.deployment.Spec.Template.Annotations)
	for _, pod := range w.pods {
		if latest.Matches(labels.Set(pod.Annotations)) {
			if fault = CannotStart(pod); fault == nil {
				return nil
			}
		}
	}
	return cmp.Or(fault, CannotCreate(w.deployment))
}

// readyPods leaves out a pool's pod that is still loading the function, although Kubernetes calls it ready.
func (w *workload) readyPods() (count int) {
	for _, pod := range w.pods {
		isLoading := pod.Labels[fission.ExecutorTypeLabel] == fission.PoolExecutor &&
			pod.Annotations[fission.InstanceAnnotation] == names.Product && pod.Annotations[names.InputsAnnotation] == ""
		if fission.IsPodReady(pod) && !isLoading {
			count++
		}
	}
	return count
}

// hasChangedSince reports whether the Deployment's spec or status has been written at or after that time.
func (w *workload) hasChangedSince(since metav1.Time) bool {
	return w.deployment != nil && slices.ContainsFunc(w.deployment.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Time != nil && !entry.Time.Before(&since)
	})
}

func (w *workload) isScaledToZero() bool {
	return w.deployment != nil && ptr.Deref(w.deployment.Spec.Replicas, 1) == 0
}
