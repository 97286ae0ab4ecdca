package injection

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

func standbyOf(t *testing.T, document string, edit func(*corev1.Pod)) (*corev1.PodTemplateSpec, string) {
	t.Helper()
	executor := stockPod(fission.Executor)
	edit(executor)
	template, shape, err := configOf(t, document).Standby(&corev1.PodTemplateSpec{ObjectMeta: executor.ObjectMeta, Spec: executor.Spec})
	require.NoError(t, err)
	return template, shape
}

func withVariable(name, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: name, Value: value})
	}
}

func TestAStandbyIsTheExecutorsSidecarAlone(t *testing.T) {
	template, _ := standbyOf(t, "image: ours", func(*corev1.Pod) {})
	assert.Equal(t, names.StandbyLabels(), template.Labels)
	assert.Equal(t, fission.Executor.Account(), template.Spec.ServiceAccountName)
	require.Len(t, template.Spec.InitContainers, 1)
	require.Len(t, template.Spec.Containers, 1)
	runner := template.Spec.Containers[0]
	assert.Equal(t, "fission-bundle:1", runner.Image)
	assert.Equal(t, []string{"agent", "--component", "executor", "--standby", "--", "/fission-bundle", "--executor"}, runner.Args)
	assert.Equal(t, "128Mi", runner.Resources.Requests.Memory().String())
	assert.NotNil(t, runner.ReadinessProbe)

	for name, edit := range map[string]func(*corev1.Pod){
		"Fission serves tenants itself": withVariable(fission.TenancyModeEnv, "dynamic"),
		"the emergency exit":            func(pod *corev1.Pod) { pod.Labels[OptOutLabel] = "false" },
	} {
		template, _ := standbyOf(t, "image: ours", edit)
		assert.Nil(t, template, name)
	}
}

func TestOnlyWhatShapesAStandbyReplacesIt(t *testing.T) {
	unchanged := func(*corev1.Pod) {}
	_, usual := standbyOf(t, "image: ours", unchanged)
	for name, c := range map[string]struct {
		document string
		edit     func(*corev1.Pod)
		replaces bool
	}{
		"more replicas and a live setting": {"{image: ours, settings: {logLevel: debug, standbys: {replicas: 9}}}", unchanged, false},
		"another static namespace":         {"image: ours", withVariable(fission.ResourceNamespacesEnv, "more"), false},
		"a restart of the executor": {"image: ours", func(pod *corev1.Pod) {
			pod.Annotations = map[string]string{"kubectl.kubernetes.io/restartedAt": "now", RolledAnnotation: "stamp"}
		}, false},
		"our image":          {"image: next", unchanged, true},
		"our telemetry":      {"{image: ours, settings: {telemetry: {OTEL_SDK_DISABLED: 'true'}}}", unchanged, true},
		"their nodes":        {"{image: ours, settings: {standbys: {nodeSelector: {pool: shards}}}}", unchanged, true},
		"Fission's image":    {"image: ours", func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "fission-bundle:2" }, true},
		"Fission's settings": {"image: ours", withVariable("FETCHER_IMAGE", "next"), true},
	} {
		_, shape := standbyOf(t, c.document, c.edit)
		assert.Equal(t, c.replaces, shape != usual, name)
	}
}
