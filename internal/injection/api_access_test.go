package injection

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/fission"
)

// requireUndone checks that a second injection changes nothing, and that Fission's container gets back what it had.
func requireUndone(t *testing.T, stock, pod *corev1.Pod) {
	t.Helper()
	again, _, _ := injected(t, configOf(t, ""), pod)
	require.JSONEq(t, string(mustJSON(pod)), string(mustJSON(again)))
	require.JSONEq(t, string(mustJSON(WithoutSidecar(stock).Spec.Containers)), string(mustJSON(WithoutSidecar(pod).Spec.Containers)))
	require.Empty(t, WithoutSidecar(pod).Spec.Volumes)
}

func TestOnlyTheSidecarOfTheStoragePodGetsTheToken(t *testing.T) {
	for _, mounts := range [][]corev1.VolumeMount{nil, {{Name: "kube-api-access", MountPath: tokenPath}}} {
		stock := stockPod(fission.Storage)
		stock.Spec.Containers[0].VolumeMounts = mounts
		pod, container, sidecar := injected(t, configOf(t, ""), stock)
		assert.Equal(t, []corev1.VolumeMount{{Name: noTokenVolume, MountPath: tokenPath, ReadOnly: true}}, container.VolumeMounts)
		assert.ElementsMatch(t, mounts, slices.DeleteFunc(slices.Clone(sidecar.VolumeMounts), isSharedMount))
		requireUndone(t, stock, pod)
	}
}

func TestTheTriggerComponentsOfFission127ReachTheAPIServerThroughTheSidecar(t *testing.T) {
	for _, component := range slices.DeleteFunc(slices.Clone(fission.Components), func(c fission.Component) bool { return c == fission.BuilderMgr }) {
		stock := stockPod(component)
		stock.Spec.Containers[0].Env = append(stock.Spec.Containers[0].Env, corev1.EnvVar{Name: fission.TenancyModeEnv, Value: "dynamic"})
		pod, container, sidecar := injected(t, configOf(t, ""), stock)
		isFiltered := component != fission.Executor && component != fission.Storage
		assert.Equal(t, isFiltered, slices.Contains(container.Env, filterKubeconfig), component.Name)
		assert.Equal(t, isFiltered, slices.ContainsFunc(container.VolumeMounts, isSharedMount), component.Name)
		assert.Equal(t, isFiltered, sidecar.Lifecycle != nil, component.Name)
		assert.NotContains(t, sidecar.Env, filterKubeconfig, component.Name)
		requireUndone(t, stock, pod)
	}
}
