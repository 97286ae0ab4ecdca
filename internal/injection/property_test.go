package injection

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"nswatcher/internal/fission"
)

var anyPod = rapid.Custom(func(t *rapid.T) *corev1.Pod {
	pod := stockPod(rapid.SampledFrom(fission.Components).Draw(t, "component"))
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	container := &pod.Spec.Containers[0]
	variable := rapid.Custom(func(t *rapid.T) corev1.EnvVar {
		return corev1.EnvVar{
			Name:  rapid.SampledFrom([]string{"A", PrunerEnv, movedMetrics.Name, fission.TenancyModeEnv}).Draw(t, "name"),
			Value: rapid.SampledFrom([]string{"", "true", "false", "dynamic", "on", "1e3", "0x10", "null", "a: b # c", "two\nlines", "$(A)", "é😀"}).Draw(t, "value"),
		}
	})
	container.Env = rapid.SliceOfNDistinct(variable, 0, 3, func(v corev1.EnvVar) string { return v.Name }).Draw(t, "env")
	if rapid.Bool().Draw(t, "own preStop") {
		container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 3}}}
	}
	if rapid.Bool().Draw(t, "native proxy") {
		pod.Spec.InitContainers = []corev1.Container{{Name: "proxy"}}
	}
	return pod
})

var anyConfig = rapid.Custom(func(t *rapid.T) Config {
	return configOf(t, fmt.Sprintf("{image: %s, settings: {mode: %s}}",
		rapid.SampledFrom([]string{"one", "two"}).Draw(t, "image"), rapid.SampledFrom([]string{"auto", "provision-only"}).Draw(t, "mode")))
})

func TestOnlyTheLastInjectionCounts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stock, first, last := anyPod.Draw(t, "pod"), anyConfig.Draw(t, "first"), anyConfig.Draw(t, "last")
		untouched := stock.DeepCopy()

		direct, _, _ := injected(t, last, stock)
		earlier, _, _ := injected(t, first, stock)
		replaced, _, _ := injected(t, last, earlier)

		require.Equal(t, untouched, stock)
		// Only a longer grace period stays, because nothing says what it was before.
		require.Equal(t, max(gracePeriodOf(direct), gracePeriodOf(earlier)), gracePeriodOf(replaced))
		replaced.Spec.TerminationGracePeriodSeconds = direct.Spec.TerminationGracePeriodSeconds
		require.JSONEq(t, string(mustJSON(direct)), string(mustJSON(replaced)))
		if component, container := FissionContainerOf(stock); component.NeedsSidecar(fission.ContainerEnv(container)) {
			require.Equal(t, Current, last.StateOf(replaced))
		}
	})
}
