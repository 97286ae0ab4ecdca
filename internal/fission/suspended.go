package fission

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"nswatcher/internal/api/names"
)

// SuspendedReplicasLabel has the size of a Deployment of Fission's that a suspension has scaled to zero.
const SuspendedReplicasLabel = names.AnnotationPrefix + "suspended-replicas"

// ResumedReplicas is the size that such a Deployment has after the suspension.
func ResumedReplicas(d *appsv1.Deployment) int32 {
	saved, err := strconv.ParseInt(d.Labels[SuspendedReplicasLabel], 10, 32)
	if err != nil {
		saved = 1
	}
	return max(int32(saved), ptr.Deref(d.Spec.Replicas, 1))
}
