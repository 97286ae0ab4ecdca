package lab

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// ImposeQuota returns once a ResourceQuota is in force.
func ImposeQuota(t *testing.T, ns *Namespace, hard string) (lift func()) {
	t.Helper()
	ns.Kubectl("create", "quota", "tight", "--hard", hard)
	Eventually(t, "the quota is in force", func() error {
		quota, err := Kube.CoreV1().ResourceQuotas(ns.Name).Get(t.Context(), "tight", metav1.GetOptions{})
		if err == nil && len(quota.Status.Used) == 0 {
			return fmt.Errorf("its status is %v", quota.Status)
		}
		return err
	})
	return func() { ns.Kubectl("delete", "quota", "tight") }
}

// Gatekeeper has decide judge the namespace's Roles, until lift. A nil result admits. It returns once in force.
func Gatekeeper(t *testing.T, ns *Namespace, operation admissionregistrationv1.OperationType, decide func(context.Context) *metav1.Status) (lift func()) {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(NodeIP, nil, nil)
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	require.NoError(t, err)
	const probeAnswer = "the webhook is in force"
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if !assert.NoError(t, json.NewDecoder(r.Body).Decode(&review)) {
			return
		}
		var refusal *metav1.Status
		if review.Request.Resource.Resource == "configmaps" {
			if *review.Request.DryRun {
				refusal = &metav1.Status{Message: probeAnswer}
			}
		} else if review.Request.Operation == admissionv1.Operation(operation) {
			refusal = decide(r.Context())
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: refusal == nil, Result: refusal}
		_ = json.NewEncoder(w).Encode(review)
	}))
	require.NoError(t, server.Listener.Close())
	server.Listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", NodeIP+":0")
	require.NoError(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	server.StartTLS()

	webhooks := Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	created, err := webhooks.Create(t.Context(), &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: ns.Name + "-"},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name:              "gatekeeper.lab.local",
			ClientConfig:      admissionregistrationv1.WebhookClientConfig{URL: &server.URL, CABundle: certificate},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: ns.Name}},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.OperationAll},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"v1"}, Resources: []string{"roles", "configmaps"}},
			}},
			SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			TimeoutSeconds:          new(int32(10)),
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	lift = sync.OnceFunc(func() {
		assert.NoError(t, webhooks.Delete(context.WithoutCancel(t.Context()), created.Name, metav1.DeleteOptions{}))
		server.CloseClientConnections()
		server.Close()
	})
	t.Cleanup(lift)

	Eventually(t, probeAnswer, func() error {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		_, err := Kube.CoreV1().ConfigMaps(ns.Name).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if !strings.Contains(fmt.Sprint(err), probeAnswer) {
			return errors.Join(errors.New("the probe was not refused by it"), err)
		}
		return nil
	})
	return lift
}

// HangRoles is a Gatekeeper that never answers. reached is closed when a first request hangs in it.
func HangRoles(t *testing.T, ns *Namespace, operation admissionregistrationv1.OperationType) (reached <-chan struct{}, lift func()) {
	t.Helper()
	first := make(chan struct{})
	note := sync.OnceFunc(func() { close(first) })
	return first, Gatekeeper(t, ns, operation, func(ctx context.Context) *metav1.Status {
		note()
		<-ctx.Done()
		return &metav1.Status{Message: "too late"}
	})
}
