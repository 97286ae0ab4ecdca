package fission

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// read applies a rule to an object of namespace "a", given as Fission's own JSON.
func read[Spec any](t *testing.T, rule func(*Object[Spec]) Need, spec, status string) Need {
	t.Helper()
	var object Object[Spec]
	require.NoError(t, json.Unmarshal([]byte(`{"metadata":{"namespace":"a"},"spec":`+spec+`,"status":`+status+`}`), &object))
	return rule(&object)
}

func TestOnlyABuilderEnvironmentNeedsTheBuilderManager(t *testing.T) {
	assert.Equal(t, servedBy(BuilderMgr), read(t, ofEnvironment, `{"version":3,"builder":{"image":"b"}}`, `{}`))
	assert.Zero(t, read(t, ofEnvironment, `{"version":3}`, `{}`))
	assert.Zero(t, read(t, ofEnvironment, `{"version":1,"builder":{"image":"b"}}`, `{}`))
}

func TestAPackageNeedsTheBuilderManagerUntilItIsBuilt(t *testing.T) {
	const own, foreign = `{"environment":{"namespace":"a"}}`, `{"environment":{"namespace":"b"}}`
	assert.Equal(t, servedBy(BuilderMgr), read(t, ofPackage, own, `{}`))
	assert.Equal(t, servedBy(BuilderMgr), read(t, ofPackage, own, `{"buildstatus":"pending"}`))
	assert.True(t, read(t, ofPackage, own, `{"buildstatus":"running"}`).Underway)
	for _, status := range []string{"none", "succeeded", "failed"} {
		assert.Zero(t, read(t, ofPackage, own, `{"buildstatus":"`+status+`"}`), status)
	}
	assert.Contains(t, read(t, ofPackage, foreign, `{"buildstatus":"failed"}`).Impossible, `namespace "b"`)
	assert.Zero(t, read(t, ofPackage, foreign, `{"buildstatus":"none"}`))
}

func TestAWatchTriggerMayWatchOnlyItsOwnNamespace(t *testing.T) {
	assert.Equal(t, servedBy(KubeWatcher), read(t, ofWatchTrigger, `{"namespace":"a"}`, `{}`))
	assert.NotEmpty(t, read(t, ofWatchTrigger, `{"namespace":"b"}`, `{}`).Impossible)
	assert.NotEmpty(t, read(t, ofWatchTrigger, `{}`, `{}`).Impossible, "no namespace means all of them")
}

func TestAQueueTriggerGoesByItsKind(t *testing.T) {
	assert.Equal(t, servedBy(Kafka), read(t, ofQueueTrigger, `{"mqtkind":"fission","messageQueueType":"kafka"}`, `{}`))
	assert.Equal(t, servedBy(KEDA), read(t, ofQueueTrigger, `{"mqtkind":"keda","messageQueueType":"kafka"}`, `{}`))
	assert.Equal(t, servedBy(Kafka, KEDA), read(t, ofQueueTrigger, `{"messageQueueType":"kafka"}`, `{}`))
	assert.Equal(t, servedBy(KEDA), read(t, ofQueueTrigger, `{"messageQueueType":"redis"}`, `{}`))
}

func TestAFinishedCanaryNeedsNothing(t *testing.T) {
	assert.Equal(t, servedBy(Canary), read(t, ofCanaryConfig, `{}`, `{"status":"pending"}`))
	assert.Zero(t, read(t, ofCanaryConfig, `{}`, `{"status":"succeeded"}`))
}
