package helm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/manifest"
)

// The lab has no attachable volumes. A ReadWriteOncePod claim stalls a rolling update on one node
// as a ReadWriteOnce volume does on two: the new pod cannot start until the old one is gone.
func TestStorageRolloutWithAVolumeForOnePod(t *testing.T) {
	lab.Use(t, lab.Install{})
	t.Cleanup(func() {
		if t.Failed() {
			lab.Dirty(t)
		}
	})
	install := lab.Install{FissionValues: lab.ArchiveVolume(t, corev1.ReadWriteOncePod)}
	lab.Upgrade(t, install)
	ns := lab.Managed(t)

	t.Log("An uninstall replaces the storage pod.")
	install.NoNswatcher = true
	lab.Upgrade(t, install)
	installRequireSidecars(t, false)
	requireFissionsPruner(t, true) // No tenant has an archive.
	assert.Contains(t, check.Run(t, "--pre").One(t, "storage-rollout", "warn", "ReadWriteOncePod").Cure, "storagesvc.deploymentStrategy.type=Recreate")

	t.Log("An install replaces it too, and reports a pod that still runs Fission's pruner.")
	old := lab.ComponentPod(t, "storagesvc")
	stray := startFissionPruner(t)
	install.NoNswatcher = false
	lab.Upgrade(t, install)
	lab.Existing(t, lab.FissionNamespace()).WaitEvent("VolumeReleased", old.Name)
	assert.Contains(t, ns.WaitCondition("FissionArchives", corev1.ConditionFalse, "FissionPrunerRunning").Message, stray)
	ns.WaitCondition(lab.Ready, corev1.ConditionFalse, "FissionPrunerRunning")
	assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent("FissionPrunerRunning", stray).Type)
	lab.WaitQuery(t, "max(nswatcher_fission_pruner_pods) == 1")

	lab.Kubectl(t, "delete", "pod", stray)
	ns.WaitEvent("FissionPrunerStopped", "")
	ns.WaitReady()
	lab.WaitQuery(t, "max(nswatcher_fission_pruner_pods) == 0")
	installRequireSidecars(t, true)

	t.Log("Helm applies the fix that check names, with no conflict.")
	lab.Run(t, "helm", "upgrade", "fission", lab.FissionChart("1.22"), "-n", lab.FissionNamespace(), "--reuse-values",
		"--server-side=true", "--set", "storagesvc.deploymentStrategy.type=Recreate")
	check.Run(t, "--pre").One(t, "storage-rollout", "pass", "")

	// This frees the volume before its directory is removed.
	lab.Upgrade(t, lab.Install{})
}

// startFissionPruner runs a storage pod that no rollout replaces, on the lab's default volume. nswatcher must be uninstalled.
func startFissionPruner(t *testing.T) string {
	t.Helper()
	pod := manifest.Pods(t, manifest.RenderFission(t, "helm", "1.22", "").Run(t))["storagesvc"]
	require.Equal(t, "true", manifest.Env(&pod.Spec.Containers[0], "PRUNE_ENABLED"))
	pod.ObjectMeta = metav1.ObjectMeta{Name: "stray-storage", Labels: map[string]string{"svc": "storagesvc"}}
	lab.Eventually(t, "the archive guard to be gone", func() error {
		_, err := lab.Kube.CoreV1().Pods(lab.FissionNamespace()).Create(t.Context(), pod, metav1.CreateOptions{})
		return err
	})
	return pod.Name
}

func TestPrunerInASharedBucket(t *testing.T) {
	lab.Use(t, lab.Install{})
	lab.StartS3(t)
	cli.CheckSharedBucket(t, "1.22", "fission")
}
