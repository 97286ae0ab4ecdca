package condition

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
)

func TestTheBlockerIsTheEarliestCause(t *testing.T) {
	conditions := []Condition{False("NamespaceContentRemaining", "", ""), False(Ready, "", ""), True(Provisioned, "", ""), False(Workloads, "", ""), ForRecord(Record{SomePodsWork: true})}
	_, blocked := Blocker(conditions)
	assert.False(t, blocked)
	conditions = conditions[:3]
	for _, earlier := range []Condition{False(Workloads, "", ""), False(Routed, "", ""), Unknown(Sidecars, "", "")} {
		conditions = append(conditions, earlier)
		blocker, _ := Blocker(conditions)
		assert.Equal(t, earlier, blocker)
	}
}

func with(conditions ...Condition) *corev1.Namespace {
	return &corev1.Namespace{Status: corev1.NamespaceStatus{Conditions: conditions}}
}

func TestTheTraceComesFromItsOwnCondition(t *testing.T) {
	quoted := False(Provisioned, "AdmissionDenied", WithTrace("A webhook says:", trace.TraceID{9}))
	require.Equal(t, trace.TraceID{1}, TraceOf(with(quoted, ForTrace(trace.TraceID{1}))))
	require.False(t, TraceOf(with()).IsValid())
}
