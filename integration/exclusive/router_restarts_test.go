package exclusive

import (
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

func TestRoutingSurvivesRouterRestarts(t *testing.T) {
	lab.Use(t, lab.Install{})
	kubectl := func(args ...string) {
		lab.Run(t, append([]string{"kubectl", "-n", lab.FissionNamespace()}, args...)...)
		lab.Settle(t)
	}
	t.Cleanup(func() { kubectl("scale", "deployment/router", "--replicas=1") })
	ns, rival, static := lab.Managed(t), lab.Managed(t), lab.Static(t)
	function, statics := routing.Serve(ns), routing.Serve(static)
	sleeper := ns.Serve(lab.Function{Code: lab.Sleep, Executor: fv1.ExecutorTypeContainer})
	// One of the rival's templates loses to a static one, and the other only to exact paths.
	static.Trigger("", routing.To(statics, statics.Path+"/{id}"))
	rivals := routing.Serve(rival)
	rival.Trigger("loser", routing.To(rivals, statics.Path+"/{name}"))
	rival.Trigger("wider", routing.To(rivals, "/"+ns.Name+"/{name}"))
	rival.WaitEvent("RouteConflict", "loser")
	lab.Eventually(t, "the condition to list the loser", func() error {
		if message := rival.Condition(lab.Routed).Message; !strings.Contains(message, "loser") {
			return fmt.Errorf("it says %s", message)
		}
		return nil
	})

	// An Ingress outlives its trigger if no router sees the trigger go.
	web := routing.To(function, function.Path+"/web")
	web.CreateIngress = true
	ingress := routing.WaitIngress(t, ns.Trigger("", web).Name, web.RelativeURL)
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
	late.Trigger("bad", routing.To(function, "/{"))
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
		routing.CheckLimits(t, lab.Managed(t), urls)
	})
	kubectl("rollout", "restart", "deployment/router")

	stopPosting()
	for _, calls := range traffic {
		calls.RequireNoFailure(t)
		t.Logf("%+v", calls.Stop())
	}
	routing.WaitIngress(t, orphan.Name, "")
	assert.Equal(t, ingress.UID, routing.WaitIngress(t, ingress.Name, web.RelativeURL).UID, "restarts leave an Ingress alone")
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
