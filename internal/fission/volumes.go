package fission

import (
	"slices"
	"strings"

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

// KeepsArchivesInPod reports whether a storage pod's archives end with it, as with persistence.enabled=false.
func KeepsArchivesInPod(pod *corev1.Pod) bool {
	for _, container := range pod.Spec.Containers {
		if container.Name != Storage.Container || Flag(slices.Concat(container.Command, container.Args), "--storageType") == "s3" {
			continue
		}
		return !slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
			return strings.HasPrefix(mount.MountPath+"/", "/fission/") && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
				return volume.Name == mount.Name && volume.EmptyDir == nil && volume.Ephemeral == nil
			})
		})
	}
	return false
}

// PersistenceFix says what to do about a storage pod for which KeepsArchivesInPod is true.
const PersistenceFix = "set persistence.enabled=true in Fission's Helm values, or store archives in S3, and upload them again; " +
	"if the archives may go, delete the storage pod"
