package controlplane

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/manifest"
)

func TestNoNamespaceIsOnboardedWhileFissionsPrunerRuns(t *testing.T) {
	lab.Use(t, lab.Install{})
	earlier, pods := lab.Managed(t), lab.Kube.CoreV1().Pods(lab.FissionNamespace())

	// This stands for a pod from before the install. It gets its label last, because admission would turn its pruner off.
	pod := manifest.Pods(t, manifest.RenderFission(t, "helm", "1.22", "").Run(t))["storagesvc"]
	require.Equal(t, "true", manifest.Env(&pod.Spec.Containers[0], "PRUNE_ENABLED"))
	pod.ObjectMeta = metav1.ObjectMeta{Name: lab.UniqueName(t)}
	pod, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
	require.NoError(t, err)
	remove := func() { lab.Kubectl(t, "delete", "pod", pod.Name, "--ignore-not-found") }
	t.Cleanup(remove)
	lab.Kubectl(t, "patch", "pod", pod.Name, "--subresource", "status", "-p", `{"status":{"phase":"Running"}}`)
	lab.Kubectl(t, "label", "pod", pod.Name, "svc=storagesvc")

	ns := lab.NewNamespace(t)
	ns.Label()
	assert.Contains(t, ns.WaitCondition(lab.Provisioned, corev1.ConditionFalse, "FissionPrunerRunning").Message, pod.Name)
	require.NoError(t, lab.HasObjects(t.Context(), ns.Name, nil))
	assert.NotEqual(t, corev1.ConditionTrue, ns.Condition(lab.Routed).Status)
	assert.Equal(t, corev1.ConditionTrue, earlier.Condition(lab.Provisioned).Status, "a namespace that is in use stays")

	remove()
	ns.WaitReady()
}

func TestCheckFailsBeforeAnInstallThatWouldDeleteTheArchives(t *testing.T) {
	lab.Use(t, lab.Install{})
	check.Run(t, "--pre").One(t, "storage-persistence", "pass", "")

	setVolumes := func(volumes string) {
		lab.Kubectl(t, "patch", "deployment/storagesvc", "--type", "merge", "-p", `{"spec":{"template":{"spec":{"volumes":`+volumes+`}}}}`)
	}
	// A paused Deployment keeps its pod.
	lab.Kubectl(t, "rollout", "pause", "deployment/storagesvc")
	volumes := manifest.Deployment(t, "storagesvc").Spec.Template.Spec.Volumes
	persistent, err := json.Marshal(volumes)
	require.NoError(t, err)
	t.Cleanup(func() {
		setVolumes(string(persistent))
		lab.Kubectl(t, "rollout", "resume", "deployment/storagesvc")
	})
	for i := range volumes {
		if volumes[i].PersistentVolumeClaim != nil {
			volumes[i].VolumeSource = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
		}
	}
	inPod, err := json.Marshal(volumes)
	require.NoError(t, err)
	setVolumes(string(inPod))

	report := check.Run(t, "--pre")
	assert.Equal(t, 1, report.ExitCode)
	assert.Contains(t, report.One(t, "storage-persistence", "fail", "inside its pod").Cure, "persistence.enabled=true")
	check.Run(t).One(t, "storage-persistence", "warn", "inside its pod")
}
