package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

func TestRoutingSurvivesRouterRestarts(t *testing.T) {
	lab.Use(t, lab.Install{})
	kubectl := func(args ...string) {
		lab.Run(t, append([]string{"kubectl", "-n", lab.FissionNamespace()}, args...)...)
		lab.Settle(t)
	}
	t.Cleanup(func() { kubectl("scale", "deployment/router", "--replicas=1") })
	ns, rival, static := lab.Managed(t), lab.Managed(t), lab.Static(t)
	function, statics := routingServe(ns), routingServe(static)
	sleeper := ns.Serve(lab.Function{Code: lab.Sleep, Executor: fv1.ExecutorTypeContainer})
	// One of the rival's templates loses to a static one, and the other only to exact paths.
	static.Trigger("", routingTo(statics, statics.Path+"/{id}"))
	rivals := routingServe(rival)
	rival.Trigger("loser", routingTo(rivals, statics.Path+"/{name}"))
	rival.Trigger("wider", routingTo(rivals, "/"+ns.Name+"/{name}"))
	rival.WaitEvent("RouteConflict", "loser")
	lab.Eventually(t, "the condition to list the loser", func() error {
		if message := rival.Condition(lab.Routed).Message; !strings.Contains(message, "loser") {
			return fmt.Errorf("it says %s", message)
		}
		return nil
	})

	// An Ingress outlives its trigger if no router sees the trigger go.
	web := routingTo(function, function.Path+"/web")
	web.CreateIngress = true
	ingress := routingWaitIngress(t, ns.Trigger("", web).Name, web.RelativeURL)
	orphan := ingress.DeepCopy()
	orphan.Name, orphan.ResourceVersion, orphan.Labels["triggerName"] = ns.Name, "", ns.Name
	_, err := lab.Kube.NetworkingV1().Ingresses(orphan.Namespace).Create(t.Context(), orphan, metav1.CreateOptions{})
	require.NoError(t, err)

	audit := lab.StartAudit(t)
	traffic := []*lab.Traffic{
		lab.Steady(t, function.Path, ns.Name), lab.Steady(t, statics.Path+"/1", static.Name),
		lab.Steady(t, "/"+ns.Name+"/other", rival.Name), lab.Steady(t, sleeper.Path+"?for=4s", "slept"),
	}
	stopPosting := routingPostOnKeptConnections(t, function.Path)
	kubectl("rollout", "restart", "deployment/router")

	kubectl("scale", "deployment/router", "--replicas=3")
	late := lab.Managed(t)
	late.Trigger("bad", routingTo(function, "/{"))
	late.WaitEvent("InvalidRoute", "bad")
	routers := lab.Pods(t, lab.FissionNamespace(), "svc=router")
	require.Len(t, routers, 3)
	for _, router := range routers {
		for path, body := range map[string]string{function.Path: ns.Name, statics.Path + "/1": static.Name, "/" + ns.Name + "/other": rival.Name} {
			reply, err := lab.Fetch("http://" + router.Status.PodIP + ":8888" + path)
			require.NoError(t, err)
			assert.Equal(t, body, reply.Body, router.Name)
		}
	}
	t.Run("limits hold across replicas", func(t *testing.T) {
		var urls []string
		for _, router := range routers {
			urls = append(urls, "http://"+router.Status.PodIP+":8888")
		}
		routingTestLimits(t, lab.Managed(t), urls)
	})
	kubectl("rollout", "restart", "deployment/router")

	stopPosting()
	for _, calls := range traffic {
		calls.RequireNoFailure(t)
		t.Logf("%+v", calls.Stop())
	}
	routingWaitIngress(t, orphan.Name, "")
	assert.Equal(t, ingress.UID, routingWaitIngress(t, ingress.Name, web.RelativeURL).UID, "restarts leave an Ingress alone")
	assert.Empty(t, audit.Writes(ns.Name, "namespaces"), "conditions do not flap")
	assert.Empty(t, audit.Writes(rival.Name, "namespaces"), "conditions do not flap")
	for reason, in := range map[string]*lab.Namespace{"RouteConflict": rival, "InvalidRoute": late, "TriggerSetRegistered": late, "Ready": late} {
		if events := in.Events(reason); assert.Len(t, events, 1, reason) {
			assert.EqualValues(t, 1, events[0].Count, reason)
		}
	}
}

// routingPostOnKeptConnections is the client that a careless drain hurts: it reuses connections and cannot retry.
func routingPostOnKeptConnections(t *testing.T, path string) (stop func()) {
	client, done := &http.Client{Transport: &http.Transport{}, Timeout: lab.Timeout}, make(chan struct{})
	var posting sync.WaitGroup
	posting.Go(func() {
		defer client.CloseIdleConnections()
		for {
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
			}
			response, err := client.Post(lab.RouterURL(path), "text/plain", strings.NewReader("once")) //nolint:noctx // It has a timeout.
			if assert.NoError(t, err) {
				_, _ = io.Copy(io.Discard, response.Body)
				assert.NoError(t, response.Body.Close())
				assert.Equal(t, http.StatusOK, response.StatusCode)
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		posting.Wait()
	})
	t.Cleanup(stop)
	return stop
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
		assert.Equal(t, refusal, call(token, "", "/fission-function"+function.Path))
	}

	t.Run("beside Fission's own router", func(t *testing.T) {
		pair := routingNewPair(t, lab.Echo)
		pair.waitServed(t, token)
		t.Run("tokens", func(t *testing.T) { routingTestTokens(t, pair, defaultEngine) })
		t.Run("login", func(t *testing.T) { routingTestLogin(t, pair, defaultEngine) })
		t.Run("settings", func(t *testing.T) { routingTestSettings(t, pair, token) })
	})

	// Confinement, and its exceptions.
	host, outside := ns.Name+".example.com", "/outside-"+ns.Name
	ns.Trigger("outside", routingTo(function, outside))
	ns.Trigger("hosted", fv1.HTTPTriggerSpec{Prefix: new("/"), Host: host, FunctionReference: lab.Ref(function.Name)})
	ns.Trigger("login", routingTo(function, "/sign-in"))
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
	ns.Trigger("zz-fifth", routingTo(function, function.Path+"/fifth"))
	warning := ns.WaitEvent("TooManyTriggers", "zz-fifth")
	assert.Equal(t, corev1.EventTypeWarning, warning.Type)
	assert.Contains(t, warning.Message, "routes.maxTriggers")
	assert.Equal(t, http.StatusNotFound, call(token, "", function.Path+"/fifth").Status)
	routingDelete(t, ns, "login")
	waitFor(http.StatusOK, "", function.Path+"/fifth")

	t.Run("authentication with router shards", func(t *testing.T) {
		install.Values = lab.StockEngine
		lab.Upgrade(t, install)
		pair := routingNewPair(t, lab.Echo)
		pair.waitServed(t, token)
		routingTestTokens(t, pair, stockEngine)
		routingTestLogin(t, pair, stockEngine)
	})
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
