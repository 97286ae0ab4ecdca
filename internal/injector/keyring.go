package injector

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"time"

	"nswatcher/internal/api/names"
)

// The keys of the Secret. Each holds a certificate and its private key, as PEM.
const (
	currentKey  = "current.pem"
	previousKey = "previous.pem"
)

// clockSkew is how far back a certificate is dated, for an API server whose clock is behind.
const clockSkew = time.Hour

// keyring is the Secret's content. A renewal keeps the previous certificate trusted and served
// until every API server has had time to learn of the current one.
type keyring struct {
	current, previous *tls.Certificate
}

// readKeyring leaves out whatever is damaged, expired or for another host.
func readKeyring(data map[string][]byte, host string, now time.Time) keyring {
	read := func(key string) *tls.Certificate {
		pair, err := tls.X509KeyPair(data[key], data[key])
		if err != nil || pair.Leaf.VerifyHostname(host) != nil || now.After(pair.Leaf.NotAfter) {
			return nil
		}
		return &pair
	}
	return keyring{current: read(currentKey), previous: read(previousKey)}
}

func (k keyring) issued() time.Time { return k.current.Leaf.NotBefore.Add(clockSkew) }

func (k keyring) lifetime() time.Duration { return k.current.Leaf.NotAfter.Sub(k.issued()) }

// needsRenewal is true after two thirds of the certificate's lifetime, or of the configured lifetime if that is shorter.
func (k keyring) needsRenewal(now time.Time, lifetime time.Duration) bool {
	if k.current == nil {
		return true
	}
	return now.After(k.issued().Add(min(k.lifetime(), lifetime) * 2 / 3))
}

func (k keyring) serving(now time.Time) *tls.Certificate {
	if k.previous != nil && now.Before(k.issued().Add(min(k.lifetime()/10, time.Minute))) {
		return k.previous
	}
	return k.current
}

func (k keyring) bundle() []byte {
	var bundle []byte
	for _, pair := range []*tls.Certificate{k.current, k.previous} {
		if pair != nil {
			bundle = append(bundle, certificatePEM(pair.Leaf.Raw)...)
		}
	}
	return bundle
}

// issue makes a self-signed certificate, followed by its key.
func issue(host string, now time.Time, lifetime time.Duration) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: names.Injector},
		DNSNames:              []string{host},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return slices.Concat(certificatePEM(certificate), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})), nil
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
