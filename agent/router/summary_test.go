package router

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/routerbridge/routes"
)

func TestTheCommandsReadTheSummaryOfRefusedTriggers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.OneOf(rapid.StringMatching(`[a-z0-9][a-z0-9.-]{0,20}`), rapid.SampledFrom([]string{"and", "more", "2"}))
		want := condition.Refusals{First: []condition.Refusal{}}
		var verdicts []routes.Verdict
		for _, name := range rapid.SliceOfN(name, 0, 15).Draw(t, "names") {
			reason := rapid.SampledFrom([]string{reasons.RouteConflict, reasons.InvalidRoute}).Draw(t, "reason")
			verdicts = append(verdicts, routes.Verdict{Trigger: &fission.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Name: name}}, Reason: reason})
			if want.Count++; want.Count <= maxNamed {
				want.First = append(want.First, condition.Refusal{Name: name, Reason: reason})
			}
		}
		refusals := summarize(verdicts)
		// Earlier versions wrote only the second.
		for _, written := range []condition.Condition{condition.ForRefusals(refusals), condition.True(condition.Routed, reasons.TriggerSetRegistered, "Registered."+describe("a", refusals))} {
			namespace := &corev1.Namespace{Status: corev1.NamespaceStatus{Conditions: []condition.Condition{written}}}
			assert.Equal(t, want, condition.RefusedTriggers(namespace))
		}
	})
}

func TestTheCommandsRecognizeANamespaceThatFissionRoutes(t *testing.T) {
	namespace := &corev1.Namespace{Status: corev1.NamespaceStatus{Conditions: []condition.Condition{condition.True(condition.Provisioned, "Provisioned", "")}}}
	assert.False(t, condition.RecordOf(namespace).ServedByFission)

	role := &Role{Sidecar: &sidecar.Sidecar{Namespaces: &lifecycle.Namespaces{}}}
	routed, _ := role.routed(namespace, lifecycle.Static)
	namespace.Status.Conditions = append(namespace.Status.Conditions, routed)
	assert.True(t, condition.RecordOf(namespace).ServedByFission)
}
