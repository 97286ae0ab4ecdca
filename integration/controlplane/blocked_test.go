package controlplane

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
)

func TestCheckFindsAnotherOwnersBinding(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	lab.Run(t, "kubectl", "-n", ns.Name, "create", "rolebinding", "nswatcher-fetcher", "--clusterrole=view", "--user=someone")
	ns.Label()
	ns.WaitCondition(lab.Provisioned, corev1.ConditionFalse, "ObjectConflict")

	report := check.Run(t, ns.Name)
	report.One(t, "conditions", "fail", "ObjectConflict")
	report.One(t, "rights-in-force", "fail", ns.Name+"/fission-fetcher may not get packages.fission.io")
	lab.Run(t, strings.Fields(report.One(t, "objects", "fail", "RoleBinding/nswatcher-fetcher is someone else's").Cure)...)
	ns.WaitReady()
}

func TestABlockedOnboardingSaysWhyAndCompletesByItself(t *testing.T) {
	lab.Parallel(t)
	for name, block := range map[string]struct {
		impose       func(*testing.T, *lab.Namespace) (lift func())
		reason, says string
	}{
		"quota": {
			func(t *testing.T, ns *lab.Namespace) func() {
				t.Helper()
				return lab.ImposeQuota(t, ns, "count/serviceaccounts=0")
			},
			"QuotaExceeded", "exceeded quota: tight",
		},
		"denial": {
			func(t *testing.T, ns *lab.Namespace) func() {
				t.Helper()
				return lab.Gatekeeper(t, ns, admissionregistrationv1.Create, func(context.Context) *metav1.Status { return &metav1.Status{Message: "Roles need a ticket"} })
			},
			"AdmissionDenied", "Roles need a ticket",
		},
		"hang": {
			func(t *testing.T, ns *lab.Namespace) func() {
				t.Helper()
				_, lift := lab.HangRoles(t, ns, admissionregistrationv1.Create)
				return lift
			},
			"WebhookFailed", "gatekeeper.lab.local",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := lab.NewNamespace(t)
			lift := block.impose(t, ns)
			ns.Label()
			ns.WaitEvent("NamespaceSeen", "")
			neighbour := lab.Managed(t)

			blocked := ns.WaitCondition(lab.Ready, corev1.ConditionFalse, block.reason)
			assert.Contains(t, blocked.Message, block.says)
			assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent(block.reason, block.says).Type)

			lift()
			ns.WaitReady()
			require.NoError(t, lab.HasObjects(t.Context(), ns.Name, lab.CompleteObjects(t, neighbour)))
			assert.Equal(t, lab.TraceID(blocked.Message), lab.TraceID(ns.Condition(lab.Provisioned).Message), "the retries belong to the one trace")
		})
	}
}
