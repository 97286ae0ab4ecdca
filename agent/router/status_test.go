package router

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/settings"
)

func roleServing(serving fission.Serving) *role {
	return &role{managed: &managedRoutes{refusals: &refusalReporter{}}, Dependencies: Dependencies{
		Serving: serving, Namespaces: lifecycle.NewNamespaces(settings.Default(), "fission"), Conditions: lifecycle.Writer{Owns: condition.WrittenBy(fission.Router)},
	}}
}

func TestWantedConditions(t *testing.T) {
	type has = []condition.Condition
	var (
		provisioned = condition.True(condition.Provisioned, "Provisioned", "")
		blocked     = condition.False(condition.Provisioned, "QuotaExceeded", "")
		routed      = condition.True(condition.Routed, reasons.TriggerSetRegistered, "")
		ready       = []string{"FissionRouted True TriggerSetRegistered", "FissionReady True Ready"}
	)
	for name, c := range map[string]struct {
		serving fission.Serving
		phase   lifecycle.Phase
		has     has
		want    []string
	}{
		"nothing before provisioning": {fission.BySidecars, lifecycle.Managed, nil, nil},
		"provisioned":                 {fission.BySidecars, lifecycle.Managed, has{provisioned}, ready},
		"static":                      {fission.BySidecars, lifecycle.Static, has{provisioned}, ready},
		"a tenant":                    {fission.ByTenants, lifecycle.Managed, has{provisioned}, ready},
		"our own stale failure":       {fission.BySidecars, lifecycle.Managed, has{provisioned, condition.False(condition.Shard(fission.Router), "ShardFailed", "")}, ready},
		"blocked from the start":      {fission.BySidecars, lifecycle.Managed, has{blocked}, []string{"FissionReady False QuotaExceeded"}},
		"blocked later":               {fission.BySidecars, lifecycle.Managed, has{blocked, routed}, []string{ready[0], "FissionReady False QuotaExceeded"}},
		"a silent sidecar": {
			fission.BySidecars, lifecycle.Managed, has{provisioned, condition.Unknown(condition.Sidecars, "SidecarSilent", "")},
			[]string{ready[0], "FissionReady Unknown SidecarSilent"},
		},
		"unsupported": {fission.NotServed, lifecycle.Managed, has{provisioned}, []string{"FissionRouted False UnsupportedFission", "FissionReady False UnsupportedFission"}},
		"leaving":     {fission.BySidecars, lifecycle.Leaving, has{provisioned, routed}, []string{"FissionRouted False RoutesWithdrawn", "FissionReady False RoutesWithdrawn"}},
		"offboarded":  {fission.BySidecars, lifecycle.Ignored, has{routed}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			role := roleServing(c.serving)
			var got []string
			for _, wanted := range role.wanted(&corev1.Namespace{Status: corev1.NamespaceStatus{Conditions: c.has}}, c.phase) {
				got = append(got, fmt.Sprint(wanted.Type, " ", wanted.Status, " ", wanted.Reason))
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestTheConditionsOfASuspendedNamespace(t *testing.T) {
	role := roleServing(fission.BySidecars)
	namespace := &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{settings.SuspendedAnnotation: "true", settings.SuspendedReasonAnnotation: "unpaid"}},
		Status:     corev1.NamespaceStatus{Conditions: []condition.Condition{condition.True(condition.Provisioned, "Provisioned", "")}},
	}
	role.Namespaces.Observe(nil, namespace)

	assert.Equal(t, reasons.TriggerSetRegistered, role.wanted(namespace, lifecycle.Static)[0].Reason, "the calls of a static namespace cannot be stopped")

	wanted := role.wanted(namespace, lifecycle.Managed)
	assert.Len(t, wanted, 2)
	for _, c := range wanted {
		assert.Equal(t, "False Suspended", fmt.Sprint(c.Status, " ", c.Reason), c.Type)
		assert.Contains(t, c.Message, "This namespace is suspended: unpaid.", c.Type)
	}
	namespace.Status.Conditions = append(namespace.Status.Conditions, wanted...)
	assert.False(t, isOnboarding(namespace, lifecycle.Managed), "the end of a suspension is no onboarding")
}
