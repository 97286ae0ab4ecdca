package inject

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

func TestAManifestGetsWhatTheWebhookGives(t *testing.T) {
	variable := rapid.Custom(func(t *rapid.T) corev1.EnvVar {
		return corev1.EnvVar{
			Name:  rapid.SampledFrom([]string{"A", injection.PrunerEnv, "METRICS_ADDR", fission.TenancyModeEnv}).Draw(t, "name"),
			Value: rapid.SampledFrom([]string{"", "true", "false", "on", "dynamic", "1e3", "0x10", "null", "a: b # c", "two\nlines", "$(A)", "é😀"}).Draw(t, "value"),
		}
	})
	anyConfig := rapid.Custom(func(t *rapid.T) injection.Config {
		config, err := injection.ParseConfig(fmt.Appendf(nil, "{image: %s, settings: {mode: %s}}",
			rapid.SampledFrom([]string{"one", "two"}).Draw(t, "image"), rapid.SampledFrom([]string{"auto", "provision-only"}).Draw(t, "mode")))
		require.NoError(t, err)
		return config
	})
	rapid.Check(t, func(t *rapid.T) {
		component, first, last := rapid.SampledFrom(fission.Components).Draw(t, "component"), anyConfig.Draw(t, "first"), anyConfig.Draw(t, "last")
		stock := &corev1.Pod{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{fission.SvcLabel: component.Svc}},
			Spec: corev1.PodSpec{ServiceAccountName: component.Account(), Containers: []corev1.Container{{
				Name: component.Container, Command: []string{"/fission-bundle"}, Args: []string{"--routerPort", "8888", "--storageServicePort", "8000"},
				Env: rapid.SliceOfNDistinct(variable, 0, 3, func(v corev1.EnvVar) string { return v.Name }).Draw(t, "env"),
			}}},
		}
		if rapid.Bool().Draw(t, "own preStop") {
			stock.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 3}}}
		}
		if rapid.Bool().Draw(t, "native proxy") {
			stock.Spec.InitContainers = []corev1.Container{{Name: "proxy"}}
		}
		encode := func(pod *corev1.Pod) []byte {
			text, err := json.Marshal(pod)
			require.NoError(t, err)
			return text
		}
		text := encode(stock)
		if rapid.Bool().Draw(t, "yaml") {
			var err error
			text, err = yaml.JSONToYAML(text)
			require.NoError(t, err)
		}
		pass := func(config injection.Config, input []byte) []byte {
			output, _, err := rewriter{config}.manifests(bytes.NewReader(input))
			require.NoError(t, err)
			return output
		}

		output := pass(last, pass(first, text))

		var got corev1.Pod
		require.NoError(t, yaml.UnmarshalStrict(output, &got))
		want, err := last.Inject(stock)
		require.NoError(t, err)
		// Undoing an injection keeps the grace period that it has raised.
		earlier, err := first.Inject(stock)
		require.NoError(t, err)
		want.Spec.TerminationGracePeriodSeconds = cmp.Or(want.Spec.TerminationGracePeriodSeconds, earlier.Spec.TerminationGracePeriodSeconds)
		require.JSONEq(t, string(encode(want)), string(encode(&got)))
		require.Equal(t, string(output), string(pass(last, output)))
	})
}
