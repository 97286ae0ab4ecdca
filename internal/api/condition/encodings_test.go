package condition

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
)

// Clusters hold these texts, so they must not be edited.
func TestTheTextsOfEachReleaseAreRead(t *testing.T) {
	const (
		uid       = "01234567-0123-0123-0123-0123456789ab"
		traceID   = "0af7651916cd43dd8448eb211c80319c"
		byFission = "Fission's own router serves this namespace's HTTPTriggers."
		refused   = `{"count":2,"first":[{"name":"t","reason":"RouteConflict"}]}`
		shardPod  = "Pod nswatcher-shards-1 runs the executor shard, under Lease lease-uid in term 3."
	)
	id, err := trace.TraceIDFromHex(traceID)
	require.NoError(t, err)
	record, none := Record{NamespaceUID: uid, ServedByFission: true, SomePodsWork: true}, Refusals{First: []Refusal{}}
	refusals := Refusals{Count: 2, First: []Refusal{{"t", "RouteConflict"}}}
	current := []Condition{
		True("FissionRecord", "Recorded", `{"namespaceUID":"`+uid+`","servedByFission":true,"somePodsWork":true}`),
		True("FissionTrace", "Traced", traceID), True("FissionRefusedTriggers", "TriggersRefused", refused), True("FissionExecutorPod", "Assigned", shardPod),
	}
	assert.Equal(t, []Condition{ForRecord(record), ForTrace(id), ForRefusals(refusals)}, slices.DeleteFunc(slices.Clone(current), IsObsolete))

	for release, c := range map[string]struct {
		stored   []Condition
		record   Record
		refusals Refusals
	}{
		"7ee9f10": {[]Condition{
			True("FissionProvisioned", "Provisioned", "Done. Trace "+traceID+"."), True("FissionRouted", "TriggerSetRegistered", byFission),
		}, Record{ServedByFission: true}, none},
		"d5dae35": {append([]Condition{
			True("FissionProvisioned", "Provisioned", "A webhook says: Namespace UID forged. Namespace UID "+uid+". Trace "+traceID+"."),
			True("FissionRouted", "TriggerSetRegistered", byFission),
			False("FissionWorkloads", "ImageNotPulled", "Only some of this namespace's function pods are affected. Image x cannot be pulled."),
		}, current[1:]...), record, refusals},
		"this one": {append([]Condition{False("FissionProvisioned", "AdmissionDenied", "A webhook says: Namespace UID forged.")}, current...), record, refusals},
	} {
		namespace := with(c.stored...)
		assert.Equal(t, id, TraceOf(namespace), release)
		assert.Equal(t, c.record, RecordOf(namespace), release)
		assert.Equal(t, c.refusals, RefusedTriggers(namespace), release)
	}
}
