package lab

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// createDefaultVolume makes the claim that integration/values/fission.yaml names. `cluster reset` empties its directory.
func createDefaultVolume(namespace string) error {
	dir := clusterPath("archives")
	if err := errors.Join(os.MkdirAll(dir, 0o700), openToPods(dir)); err != nil {
		return err
	}
	_, err := Command{Args: []string{"kubectl", "apply", "-f", "-"}, Stdin: volume(namespace, "lab-archives", dir, corev1.ReadWriteOnce)}.execute()
	return err
}

// ArchiveVolume returns the values with which Fission keeps its archives in an empty volume of the test's own.
func ArchiveVolume(t *testing.T, mode corev1.PersistentVolumeAccessMode) string {
	t.Helper()
	name := UniqueName(t)
	Apply(t, volume(FissionNamespace(), name, DirectoryForPods(t), mode))
	return fmt.Sprintf("persistence: {existingClaim: %s}", name)
}

func volume(namespace, name, dir string, mode corev1.PersistentVolumeAccessMode) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec: {capacity: {storage: 1Gi}, accessModes: [%[4]s], hostPath: {path: %[3]q}, claimRef: {namespace: %[2]s, name: %[1]s}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[1]s, namespace: %[2]s}
spec: {volumeName: %[1]s, accessModes: [%[4]s], resources: {requests: {storage: 1Gi}}}
`, name, namespace, dir, mode)
}

func openToPods(dir string) error {
	return os.Chmod(dir, 0o777) //nolint:gosec // Fission's pods run as another user.
}

// DirectoryForPods is a temporary directory that any pod's user may write to.
func DirectoryForPods(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, openToPods(dir))
	return dir
}
