package integration

import (
	"context"
	"fmt"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

func lifeQuota(t *testing.T, ns *lab.Namespace, hard string) (lift func()) {
	t.Helper()
	lifeKubectl(t, ns, "create", "quota", "tight", "--hard", hard)
	lab.Eventually(t, "the quota is in force", func() error {
		quota, err := lab.Kube.CoreV1().ResourceQuotas(ns.Name).Get(t.Context(), "tight", metav1.GetOptions{})
		if err == nil && len(quota.Status.Used) == 0 {
			return fmt.Errorf("its status is %v", quota.Status)
		}
		return err
	})
	return func() { lifeKubectl(t, ns, "delete", "quota", "tight") }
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
				return lifeQuota(t, ns, "count/serviceaccounts=0")
			},
			"QuotaExceeded", "exceeded quota: tight",
		},
		"denial": {
			func(t *testing.T, ns *lab.Namespace) func() {
				t.Helper()
				return lifeWebhook(t, ns, admissionregistrationv1.Create, func(context.Context) *metav1.Status { return &metav1.Status{Message: "Roles need a ticket"} })
			},
			"AdmissionDenied", "Roles need a ticket",
		},
		"hang": {
			func(t *testing.T, ns *lab.Namespace) func() {
				t.Helper()
				_, lift := lifeHang(t, ns, admissionregistrationv1.Create)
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
			require.NoError(t, lifeHas(t.Context(), ns.Name, lifeComplete(t, neighbour)))
			assert.Equal(t, lab.TraceID(blocked.Message), lab.TraceID(ns.Condition(lab.Provisioned).Message), "the retries belong to the one trace")
		})
	}
}

func TestPodsThatCannotRunAreSurfacedOnTheNamespace(t *testing.T) {
	lab.Parallel(t)
	for name, block := range map[string]struct {
		impose       func(*testing.T, *lab.Namespace)
		image        string
		reason, says string
	}{
		"quota": {
			func(t *testing.T, ns *lab.Namespace) { t.Helper(); lifeQuota(t, ns, "pods=0") },
			lab.EnvImage, "PodsRefused", "exceeded quota: tight",
		},
		"pod security": {
			func(_ *testing.T, ns *lab.Namespace) { ns.SetLabel("pod-security.kubernetes.io/enforce", "restricted") },
			lab.EnvImage, "PodsRefused", "violates PodSecurity",
		},
		"private image": {func(*testing.T, *lab.Namespace) {}, "127.0.0.1:1/private:1", "ImageNotPulled", "127.0.0.1:1/private:1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := lab.Managed(t)
			block.impose(t, ns)
			ns.Environment("blocked", func(e *fv1.Environment) { e.Spec.Runtime.Image = block.image })
			assert.Contains(t, ns.WaitCondition(lab.Ready, corev1.ConditionFalse, block.reason).Message, block.says)
			assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent(block.reason, block.says).Type)

			lifeKubectl(t, ns, "delete", "environment", "blocked")
			ns.WaitCondition("FissionWorkloads", "", "")
			ns.WaitReady()
		})
	}
}
