package router

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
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
		namespace := &corev1.Namespace{Status: corev1.NamespaceStatus{Conditions: []condition.Condition{condition.ForRefusals(summarize(verdicts))}}}
		assert.Equal(t, want, condition.RefusedTriggers(namespace))
	})
}
