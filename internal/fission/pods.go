package fission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// IsPodReady reports whether the pod is Ready and not terminating. It ignores container states, which stay Running on a lost node.
func IsPodReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// HasEnded reports whether all of the pod's containers have stopped for good.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
