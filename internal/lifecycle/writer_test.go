package lifecycle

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

	"nswatcher/internal/api/condition"
)

func TestAMessageOfAnyLengthKeepsItsTrace(t *testing.T) {
	id := trace.TraceID{1, 2, 3}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(rapid.String().Draw(t, "text"), rapid.IntRange(0, 500).Draw(t, "times"))
		message := shorten(condition.WithTrace(condition.WithTrace(text, trace.TraceID{9}), id))
		require.Equal(t, id, condition.TraceOf(&corev1.Namespace{Status: corev1.NamespaceStatus{Conditions: []condition.Condition{condition.True(condition.Provisioned, "", message)}}}))
		require.LessOrEqual(t, len(condition.WithoutTrace(message)), maxMessageBytes)
		require.True(t, utf8.ValidString(message))
		require.Equal(t, message, shorten(message))
	})
}

func TestWriteSendsOnlyChanges(t *testing.T) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	client := fake.NewClientset(namespace)
	writer := Writer{
		Namespaces: client.CoreV1().Namespaces(), Manager: "test", Owns: []corev1.NamespaceConditionType{condition.Provisioned, condition.Workloads},
		Wrote: func(written *corev1.Namespace) { namespace = written },
	}
	write := func(wanted ...condition.Condition) (changes, requests int) {
		client.ClearActions()
		changed, err := writer.Write(t.Context(), namespace, wanted...)
		require.NoError(t, err)
		return len(changed), len(client.Actions())
	}
	provisioned, refused := condition.True(condition.Provisioned, "Provisioned", "done"), condition.False(condition.Workloads, "PodsRefused", "quota")
	for _, step := range []struct {
		wanted            []condition.Condition
		changes, requests int
	}{
		{nil, 0, 0},
		{[]condition.Condition{provisioned, refused}, 2, 1},
		{[]condition.Condition{provisioned, refused}, 0, 0},
		{[]condition.Condition{provisioned}, 0, 1},
		{[]condition.Condition{provisioned}, 0, 0},
	} {
		changes, requests := write(step.wanted...)
		assert.Equal(t, step.changes, changes)
		assert.Equal(t, step.requests, requests)
		assert.Len(t, namespace.Status.Conditions, len(step.wanted))
	}
}
