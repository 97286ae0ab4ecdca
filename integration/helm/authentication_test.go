package helm

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/golang-jwt/jwt/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/faults"
	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

func routingSecret(t *testing.T) *corev1.Secret {
	secret, err := lab.Kube.CoreV1().Secrets(lab.FissionNamespace()).Get(t.Context(), "router", metav1.GetOptions{})
	require.NoError(t, err)
	return secret
}

func routingTestTokens(t *testing.T, pair routing.Pair) {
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
		for _, path := range []string{pair.Base, "/fission-function" + pair.Base + "/below"} {
			assert.Equal(t, want, pair.Compare(t, "GET "+path+"\nAuthorization: "+c.authorization).Status, "a token that is %s", name)
		}
	}

	for request, status := range map[string]int{
		"PUT " + pair.Base: 405, "GET " + pair.Base + "/missing": 404, "GET /fission-function/NS/missing": 404, "GET /" + pair.Base: 301,
		"GET " + pair.Base + "\nConnection: Upgrade\nUpgrade: websocket": 401, "GET /router-healthz": 200, "GET /_version": 401,
	} {
		assert.Equal(t, status, pair.Compare(t, request).Status, "with no token: %s", request)
	}
}

func routingTestLogin(t *testing.T, pair routing.Pair) {
	post := func(body string) string {
		return fmt.Sprintf("POST /sign-in\nContent-Length: %d\n\n%s", len(body), body)
	}
	for request, status := range map[string]int{
		post(`{"username":"admin","password":"wrong"}`): 401, post("{"): 400, "GET /sign-in": 405, "POST /auth/login": 404,
	} {
		assert.Equal(t, status, pair.Compare(t, request).Status, request)
	}
	assert.Equal(t, http.StatusOK, pair.Compare(t, "GET "+pair.Base+"\nAuthorization: "+routingLogIn(t)).Status)
}

func TestRoutingForUntrustedTenants(t *testing.T) {
	install := lab.Install{
		FissionValues: "authentication: {enabled: true, authUriPath: /sign-in, jwtExpiryTime: 3600}\n" + routingSettings,
		Values:        "routes: {confine: true, maxTriggers: 4}",
	}
	lab.Use(t, install)
	ns, static := lab.Managed(t), lab.Static(t)
	function := ns.Deploy(lab.Function{Code: ns.Name, Executor: fv1.ExecutorTypeContainer})
	statics := static.Deploy(lab.Function{Code: static.Name, Executor: fv1.ExecutorTypeContainer})
	token := routingLogIn(t)
	call := func(token, host, path string) lab.Response {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, lab.RouterURL(path), nil)
		require.NoError(t, err)
		request.Host = host
		request.Header.Set("Authorization", token)
		response, err := lab.Do(request)
		require.NoError(t, err)
		response.Header.Del("Date")
		response.Header.Del("Proxy-Status") // It has the call's trace.
		return response
	}
	waitFor := func(status int, host, path string) {
		lab.Eventually(t, fmt.Sprint("HTTP ", status, " at ", host, path), func() error {
			if response := call(token, host, path); response.Status != status {
				return fmt.Errorf("HTTP %d %s", response.Status, response.Body)
			}
			return nil
		})
	}

	// Authentication.
	waitFor(http.StatusOK, "", function.Path)
	waitFor(http.StatusOK, "", statics.Path)
	for _, token := range []string{"", "Bearer forged"} {
		refusal := call(token, "", statics.Path)
		assert.Equal(t, http.StatusUnauthorized, refusal.Status)
		assert.Equal(t, refusal, call(token, "", function.Path))
		forwarded := routing.SendRaw(t, strings.TrimPrefix(lab.RouterURL(":80"), "http://"), ns, "GET /fission-function"+function.Path+"\nAuthorization: "+token)
		forwarded.Header.Del("Date")
		assert.Equal(t, refusal, lab.Response{Status: forwarded.Status, Header: forwarded.Header, Body: forwarded.Body})
	}

	t.Run("beside Fission's own router", func(t *testing.T) {
		pair := routing.NewPair(t, lab.Echo)
		pair.WaitServed(t, token)
		t.Run("tokens", func(t *testing.T) { routingTestTokens(t, pair) })
		t.Run("login", func(t *testing.T) { routingTestLogin(t, pair) })
		t.Run("settings", func(t *testing.T) { routingTestSettings(t, pair, token) })
	})

	// Confinement, and its exceptions.
	host, outside := ns.Name+".example.com", "/outside-"+ns.Name
	ns.Trigger("outside", routing.To(function, outside))
	ns.Trigger("hosted", fv1.HTTPTriggerSpec{Prefix: new("/"), Host: host, FunctionReference: lab.Ref(function.Name)})
	ns.Trigger("login", routing.To(function, "/sign-in"))
	assert.Contains(t, ns.WaitEvent("RouteOutsideConfinement", "outside").Message, "/"+ns.Name+"/")
	assert.Contains(t, ns.WaitEvent("RouteOutsideConfinement", "hosted").Message, "nswatcher.fission.io/hosts")
	ns.WaitEvent("ReservedPath", "login")
	assert.Equal(t, http.StatusNotFound, call(token, host, "/page").Status)

	ns.Annotate("nswatcher.fission.io/hosts", host)
	waitFor(http.StatusOK, host, "/page")
	assert.Equal(t, http.StatusNotFound, call(token, "", outside).Status)
	assert.NotEqual(t, ns.Name, call("", host, "/sign-in").Body, "Fission asks for no token on its login path")
	ns.Annotate("nswatcher.fission.io/confine", "false")
	waitFor(http.StatusOK, "", outside)

	// The limit. Among triggers of the same second, the last name is the newest.
	ns.Trigger("zz-fifth", routing.To(function, function.Path+"/fifth"))
	warning := ns.WaitEvent("TooManyTriggers", "zz-fifth")
	assert.Equal(t, corev1.EventTypeWarning, warning.Type)
	assert.Contains(t, warning.Message, "routes.maxTriggers")
	assert.Equal(t, http.StatusNotFound, call(token, "", function.Path+"/fifth").Status)
	routing.Delete(t, ns, "login")
	waitFor(http.StatusOK, "", function.Path+"/fifth")

	// A new key, as from an upgrade of Fission, which only the Fission container reads.
	lab.Kubectl(t, "patch", "secret", "router", "-p", `{"stringData":{"jwtSigningKey":"`+ns.Name+`"}}`)
	faults.Crash(t, "router", "router")
	lab.WaitStatus(t, "/router-healthz", http.StatusOK)
	old := token
	token = routingLogIn(t)
	for _, path := range []string{function.Path, statics.Path} {
		waitFor(http.StatusOK, "", path)
		assert.Equal(t, http.StatusUnauthorized, call(old, "", path).Status)
	}

	ns.Annotate("nswatcher.fission.io/suspended", "true")
	waitFor(http.StatusServiceUnavailable, "", function.Path)
	assert.Equal(t, http.StatusUnauthorized, call("", "", function.Path).Status, "a stranger does not learn of a suspension")

}

func routingLogIn(t *testing.T) string {
	secret := routingSecret(t)
	login, err := json.Marshal(fv1.AuthLogin{Username: string(secret.Data["username"]), Password: string(secret.Data["password"])})
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, lab.RouterURL("/sign-in"), strings.NewReader(string(login)))
	require.NoError(t, err)
	response, err := lab.Do(request)
	require.NoError(t, err)
	var token fv1.RouterAuthToken
	require.NoError(t, json.Unmarshal([]byte(response.Body), &token), response.Body)
	return "Bearer " + token.AccessToken
}
