package condition

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"pgregory.net/rapid"
)

func TestAMessageOfAnyLengthKeepsItsTrace(t *testing.T) {
	id := trace.TraceID{1, 2, 3}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(rapid.String().Draw(t, "text"), rapid.IntRange(0, 500).Draw(t, "times"))
		message := shorten(WithTrace(WithTrace(text, trace.TraceID{9}), id))
		require.Equal(t, id, TraceOf(with(True(Provisioned, "", message))), "as the release wrote it")
		require.LessOrEqual(t, len(WithoutTrace(message)), maxMessageBytes)
		require.True(t, utf8.ValidString(message))
		require.Equal(t, message, shorten(message))
	})
}

func TestTheBlockerIsTheEarliestCause(t *testing.T) {
	conditions := []Condition{False("NamespaceContentRemaining", "", ""), False(Ready, "", ""), True(Provisioned, "", ""), Partial(False(Workloads, "", ""))}
	_, blocked := Blocker(conditions)
	assert.False(t, blocked)
	for _, earlier := range []Condition{False(Workloads, "", ""), False(Routed, "", ""), Unknown(Sidecars, "", "")} {
		conditions = append(conditions, earlier)
		blocker, _ := Blocker(conditions)
		assert.Equal(t, earlier, blocker)
	}
}

func TestWriteSendsOnlyChanges(t *testing.T) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	client := fake.NewClientset(namespace)
	writer := Writer{
		Namespaces: client.CoreV1().Namespaces(), Manager: "test", Owns: []corev1.NamespaceConditionType{Provisioned, Workloads},
		Wrote: func(written *corev1.Namespace) { namespace = written },
	}
	write := func(wanted ...Condition) (changes, requests int) {
		client.ClearActions()
		changed, err := writer.Write(t.Context(), namespace, wanted...)
		require.NoError(t, err)
		return len(changed), len(client.Actions())
	}
	provisioned, refused := True(Provisioned, "Provisioned", "done"), False(Workloads, "PodsRefused", "quota")
	for _, step := range []struct {
		wanted            []Condition
		changes, requests int
	}{
		{nil, 0, 0},
		{[]Condition{provisioned, refused}, 2, 1},
		{[]Condition{provisioned, refused}, 0, 0},
		{[]Condition{provisioned}, 0, 1},
		{[]Condition{provisioned}, 0, 0},
	} {
		changes, requests := write(step.wanted...)
		assert.Equal(t, step.changes, changes)
		assert.Equal(t, step.requests, requests)
		assert.Len(t, namespace.Status.Conditions, len(step.wanted))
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
