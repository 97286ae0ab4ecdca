package lab

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// ArchiveVolume returns the values with which Fission keeps its archives in a directory of the node.
func ArchiveVolume(t *testing.T, mode corev1.PersistentVolumeAccessMode) string {
	t.Helper()
	name := UniqueName(t)
	Apply(t, fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec: {capacity: {storage: 1Gi}, accessModes: [%[4]s], hostPath: {path: %[3]q}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[1]s, namespace: %[2]s}
spec: {volumeName: %[1]s, accessModes: [%[4]s], resources: {requests: {storage: 1Gi}}}
`, name, FissionNamespace(), DirectoryForPods(t), mode))
	return fmt.Sprintf("persistence: {enabled: true, existingClaim: %s}", name)
}

func DirectoryForPods(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o777)) //nolint:gosec // Fission's pods run as another user.
	return dir
}
