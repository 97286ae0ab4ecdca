package fission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// ClaimsOf names the PersistentVolumeClaims of a pod. Fission's chart gives one to the storage service.
func ClaimsOf(pod *corev1.Pod) []string {
	var claims []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return claims
}

// IsShared reports whether pods on two nodes can write to the claim's volume at once.
func IsShared(claim *corev1.PersistentVolumeClaim) bool {
	return slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany)
}
