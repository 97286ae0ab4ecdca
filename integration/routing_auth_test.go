package integration

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

func routingSecret(t *testing.T) *corev1.Secret {
	secret, err := lab.Kube.CoreV1().Secrets(lab.FissionNamespace()).Get(t.Context(), "router", metav1.GetOptions{})
	require.NoError(t, err)
	return secret
}

func routingTestTokens(t *testing.T, pair routingPair, engine routingEngine) {
	key, wrongKey := routingSecret(t).Data["jwtSigningKey"], []byte("another key")
	past, future := jwt.NewNumericDate(time.Now().Add(-time.Hour)), jwt.NewNumericDate(time.Now().Add(time.Hour))
	sign := func(method jwt.SigningMethod, key []byte, claims jwt.RegisteredClaims) string {
		token, err := jwt.NewWithClaims(method, claims).SignedString(key)
		require.NoError(t, err)
		return token
	}
	withAlgorithm := func(algorithm, signature string) string {
		encode := base64.RawURLEncoding.EncodeToString
		return encode(fmt.Appendf(nil, `{"alg":%q,"typ":"JWT"}`, algorithm)) + "." + encode([]byte("{}")) + "." + signature
	}
	current := jwt.RegisteredClaims{ExpiresAt: future}
	valid := sign(jwt.SigningMethodHS256, key, current)

	for name, c := range map[string]struct {
		authorization string
		accepted      bool
	}{
		"valid":                      {"Bearer " + valid, true},
		"signed with HS512":          {"Bearer " + sign(jwt.SigningMethodHS512, key, current), true},
		"with no expiry":             {"Bearer " + sign(jwt.SigningMethodHS256, key, jwt.RegisteredClaims{}), true},
		"from another issuer":        {"Bearer " + sign(jwt.SigningMethodHS256, key, jwt.RegisteredClaims{Issuer: "other"}), true},
		"after other text":           {"Other Bearer " + valid, true},
		"expired":                    {"Bearer " + sign(jwt.SigningMethodHS256, key, jwt.RegisteredClaims{ExpiresAt: past}), false},
		"not valid yet":              {"Bearer " + sign(jwt.SigningMethodHS256, key, jwt.RegisteredClaims{NotBefore: future}), false},
		"issued in the future":       {"Bearer " + sign(jwt.SigningMethodHS256, key, jwt.RegisteredClaims{IssuedAt: future}), false},
		"wrongly signed":             {"Bearer " + sign(jwt.SigningMethodHS256, wrongKey, current), false},
		"wrongly signed and expired": {"Bearer " + sign(jwt.SigningMethodHS256, wrongKey, jwt.RegisteredClaims{ExpiresAt: past}), false},
		"signed with an empty key":   {"Bearer " + sign(jwt.SigningMethodHS256, []byte{}, current), false},
		"with its signature cut off": {"Bearer " + valid[:strings.LastIndex(valid, ".")+1], false},
		"unsigned":                   {"Bearer " + withAlgorithm("none", ""), false},
		"with an RSA algorithm":      {"Bearer " + withAlgorithm("RS256", "c2ln"), false},
		"with an unknown algorithm":  {"Bearer " + withAlgorithm("other", "c2ln"), false},
		"malformed":                  {"Bearer a.b.c", false},
		"empty":                      {"Bearer ", false},
		"absent":                     {"", false},
		"with a lower-case scheme":   {"bearer " + valid, false},
		"with the scheme twice":      {"Bearer Bearer " + valid, false},
	} {
		want := http.StatusUnauthorized
		if c.accepted {
			want = http.StatusOK
		}
		for _, path := range []string{pair.base, "/fission-function" + pair.base + "/below"} {
			stock, managed := pair.send(t, "GET "+path+"\nAuthorization: "+c.authorization)
			assert.Equal(t, want, stock.Status, "a token that is %s", name)
			engine.assertAsStock(t, stock, managed, "a token that is "+name)
		}
	}

	for request, status := range map[string]int{
		"PUT " + pair.base: 405, "GET " + pair.base + "/missing": 404, "GET /fission-function/NS/missing": 404, "GET /" + pair.base: 301,
		"GET " + pair.base + "\nConnection: Upgrade\nUpgrade: websocket": 401, "GET /router-healthz": 200, "GET /_version": 401,
	} {
		assert.Equal(t, status, pair.compare(t, engine, request).Status, "with no token: %s", request)
	}
}

func routingTestLogin(t *testing.T, pair routingPair, engine routingEngine) {
	post := func(body string) string {
		return fmt.Sprintf("POST /sign-in\nContent-Length: %d\n\n%s", len(body), body)
	}
	for request, status := range map[string]int{
		post(`{"username":"admin","password":"wrong"}`): 401, post("{"): 400, "GET /sign-in": 405, "POST /auth/login": 404,
	} {
		assert.Equal(t, status, pair.compare(t, engine, request).Status, request)
	}
	assert.Equal(t, http.StatusOK, pair.compare(t, engine, "GET "+pair.base+"\nAuthorization: "+routingLogIn(t)).Status)
}
