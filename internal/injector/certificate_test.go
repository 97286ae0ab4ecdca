package injector

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"pgregory.net/rapid"

	"nswatcher/internal/api/names"
)

const testLifetime = 900 * time.Hour

func webhookConfiguration() *admissionregistrationv1.MutatingWebhookConfiguration {
	return &admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: names.Injector, UID: "install-1"},
		Webhooks:   []admissionregistrationv1.MutatingWebhook{{Name: "inject"}},
	}
}

// replicas is two injectors on one cluster, with a clock that the test moves.
type replicas struct {
	client *fake.Clientset
	now    time.Time
	each   [2]*certificates
}

func newReplicas() *replicas {
	r := &replicas{client: fake.NewSimpleClientset(webhookConfiguration()), now: time.Now()}
	for i := range r.each {
		r.each[i] = &certificates{client: r.client, namespace: "faas", lifetime: testLifetime, now: func() time.Time { return r.now }}
	}
	return r
}

func (r *replicas) bundle(t require.TestingT) []byte {
	object, err := r.client.Tracker().Get(admissionregistrationv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"), "", names.Injector)
	require.NoError(t, err)
	return object.(*admissionregistrationv1.MutatingWebhookConfiguration).Webhooks[0].ClientConfig.CABundle
}

func (r *replicas) requireTrusted(t require.TestingT, replica int, bundle []byte) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	served, err := r.each[replica].get(nil)
	require.NoError(t, err)
	_, err = served.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "nswatcher-injector.faas.svc", CurrentTime: r.now})
	require.NoError(t, err)
}

func TestBothReplicasStayTrustedThroughRenewals(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newReplicas()
		require.NoError(t, r.each[0].sync(t.Context()))
		require.NoError(t, r.each[1].sync(t.Context()))
		first := r.bundle(t)

		for end := r.now.Add(2 * testLifetime); r.now.Before(end); {
			r.now = r.now.Add(time.Duration(rapid.IntRange(100, 250).Draw(t, "hours")) * time.Hour)
			early := rapid.IntRange(0, 1).Draw(t, "early")
			lagging := r.bundle(t)
			for _, replica := range []int{early, 1 - early} {
				require.NoError(t, r.each[replica].sync(t.Context()))
				for _, bundle := range [][]byte{lagging, r.bundle(t)} {
					r.requireTrusted(t, 0, bundle)
					r.requireTrusted(t, 1, bundle)
				}
			}
		}
		require.NotEqual(t, first, r.bundle(t))
	})
}

func TestASecondReplicaWritesNothing(t *testing.T) {
	r := newReplicas()
	_, err := r.each[0].get(nil)
	require.Error(t, err, "nothing is served before it is published")
	require.NoError(t, r.each[0].sync(t.Context()))
	r.client.ClearActions()

	require.NoError(t, r.each[1].sync(t.Context()))

	for _, action := range r.client.Actions() {
		assert.Equal(t, "get", action.GetVerb())
	}
	r.requireTrusted(t, 1, r.bundle(t))
}

func TestADamagedOrExpiredCertificateIsReplaced(t *testing.T) {
	r := newReplicas()
	require.NoError(t, r.each[0].sync(t.Context()))
	secret, err := r.client.CoreV1().Secrets("faas").Get(t.Context(), secretName, metav1.GetOptions{})
	require.NoError(t, err)
	secret.Data[currentKey] = []byte("damaged")
	_, err = r.client.CoreV1().Secrets("faas").Update(t.Context(), secret, metav1.UpdateOptions{})
	require.NoError(t, err)

	for range 2 {
		require.NoError(t, r.each[1].sync(t.Context()))
		r.requireTrusted(t, 1, r.bundle(t))
		r.now = r.now.Add(2 * testLifetime)
	}
}
