package fission

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestWhereAStoragePodKeepsItsArchives(t *testing.T) {
	claim := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}
	for name, c := range map[string]struct {
		storageType, mountPath string
		volume                 corev1.VolumeSource
		inPod                  bool
	}{
		"a claim":             {"local", "/fission", claim, false},
		"a host path":         {"local", "/fission/", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}}, false},
		"S3":                  {"s3", "/other", claim, false},
		"an emptyDir":         {"local", "/fission", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, true},
		"an ephemeral volume": {"local", "/fission", corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}, true},
		"a claim elsewhere":   {"local", "/fission-logs", claim, true},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Volumes: []corev1.Volume{{Name: "v", VolumeSource: c.volume}}, Containers: []corev1.Container{{
			Name: Storage.Container, Args: []string{"--storageType", c.storageType}, VolumeMounts: []corev1.VolumeMount{{Name: "v", MountPath: c.mountPath}},
		}}}}
		assert.Equal(t, c.inPod, KeepsArchivesInPod(pod), name)
		pod.Spec.Containers[0].Name = Router.Container
		assert.False(t, KeepsArchivesInPod(pod), name)
	}
}
