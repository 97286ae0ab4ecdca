package injector

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/names"
)

const secretName = names.Injector + "-tls"

var certificateExpiry = promauto.NewGauge(prometheus.GaugeOpts{
	Name: "nswatcher_injector_certificate_expiry_timestamp_seconds",
	Help: "When the webhook's newest certificate expires.",
})

// certificates maintains the TLS Secret and the webhook's caBundle. Every replica does this, so that none
// waits for a leader before it can serve. Optimistic concurrency resolves races between them.
type certificates struct {
	client    kubernetes.Interface
	namespace string
	lifetime  time.Duration
	now       func() time.Time
	published atomic.Pointer[keyring]
}

func (c *certificates) host() string { return names.Injector + "." + c.namespace + ".svc" }

func (c *certificates) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	ring := c.published.Load()
	if ring == nil {
		return nil, errors.New("the certificate is not published yet")
	}
	return ring.serving(c.now()), nil
}

// sync reads the webhook configuration before the Secret, so that an old caBundle never overwrites a newer one.
func (c *certificates) sync(ctx context.Context) error {
	webhooks := c.client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	configuration, err := webhooks.Get(ctx, names.Injector, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading the webhook's configuration: %w", err)
	}
	ring, err := c.ensureSecret(ctx, configuration)
	if err != nil {
		return fmt.Errorf("reconciling Secret %s: %w", secretName, err)
	}
	bundle, changed := ring.bundle(), false
	for i := range configuration.Webhooks {
		trusted := &configuration.Webhooks[i].ClientConfig.CABundle
		changed = changed || !bytes.Equal(*trusted, bundle)
		*trusted = bundle
	}
	if changed {
		if _, err := webhooks.Update(ctx, configuration, metav1.UpdateOptions{FieldManager: names.Product}); err != nil {
			return fmt.Errorf("publishing the certificate: %w", err)
		}
	}
	c.published.Store(&ring)
	certificateExpiry.Set(float64(ring.current.Leaf.NotAfter.Unix()))
	return nil
}

func (c *certificates) ensureSecret(ctx context.Context, owner *admissionregistrationv1.MutatingWebhookConfiguration) (keyring, error) {
	secrets := c.client.CoreV1().Secrets(c.namespace)
	secret, err := secrets.Get(ctx, secretName, metav1.GetOptions{})
	absent := apierrors.IsNotFound(err)
	if absent {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secretName, Labels: map[string]string{names.ManagedByLabel: names.Product}}}
	} else if err != nil {
		return keyring{}, err
	}
	now := c.now()
	ring := readKeyring(secret.Data, c.host(), now)
	if !ring.needsRenewal(now, c.lifetime) {
		return ring, nil
	}

	fresh, err := issue(c.host(), now, c.lifetime)
	if err != nil {
		return keyring{}, err
	}
	secret.Data = map[string][]byte{currentKey: fresh, previousKey: secret.Data[currentKey]}
	// The Secret is garbage collected with the webhook configuration, however nswatcher is removed.
	secret.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: admissionregistrationv1.SchemeGroupVersion.String(), Kind: "MutatingWebhookConfiguration", Name: owner.Name, UID: owner.UID,
	}}
	if absent {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return keyring{}, err
	}
	slog.Info("issued the webhook's certificate", "expires", now.Add(c.lifetime))
	return readKeyring(secret.Data, c.host(), now), nil
}
