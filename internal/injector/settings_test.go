package injector

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/record"

	"nswatcher/internal/api/names"
	"nswatcher/internal/injection"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

func TestTheInjectorCopiesGoodSettingsAndWarnsOfBadOnes(t *testing.T) {
	client := fake.NewSimpleClientset(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "faas", Name: names.Product}})
	i := &injector{client: client, namespace: "faas", config: configOf(t, document), live: settings.NewLive(settings.Default())}
	recorder := record.NewFakeRecorder(10)
	warnings, configMaps := &report.Warnings{Reporter: report.Reporter{Recorder: recorder}}, client.CoreV1().ConfigMaps("faas")
	stored := func() *corev1.ConfigMap {
		configMap, err := configMaps.Get(t.Context(), names.Product, metav1.GetOptions{})
		require.NoError(t, err)
		return configMap
	}
	review := func(document, image string) (lastGood string, valid float64) {
		configMap := stored()
		configMap.Data = map[string]string{settings.ConfigMapKey: document, injection.ConfigMapKey: `{"image": "` + image + `"}`}
		require.NoError(t, i.reviewSettings(t.Context(), warnings, configMap))
		return stored().Annotations[settings.LastGoodAnnotation], testutil.ToFloat64(settingsValid)
	}

	lastGood, valid := review("workers: 3", "ours")
	assert.Equal(t, "workers: 3", lastGood)
	assert.EqualValues(t, 1, valid)

	_, valid = review("keyOfTheNextVersion: 1", "next")
	assert.EqualValues(t, 1, valid)
	assert.Empty(t, recorder.Events)

	lastGood, valid = review("workers: 0", "ours")
	assert.Equal(t, "workers: 3", lastGood)
	assert.Zero(t, valid)
	require.NoError(t, i.reviewSettings(t.Context(), warnings, nil))
	require.Len(t, recorder.Events, 2)
	assert.Regexp(t, "^Warning SettingsRefused .*workers must be at least 1", <-recorder.Events)
	assert.Contains(t, <-recorder.Events, "it does not exist")
}
