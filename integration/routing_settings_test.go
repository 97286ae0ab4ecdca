package integration

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"

	"nswatcher/integration/lab"
)

// routingSettings are values for Fission's chart that change what its router does.
const routingSettings = `
debugEnv: true
openTelemetry: {tracesSampler: always_on}
router:
  useEncodedPath: true
  roundTrip: {timeout: 400ms, timeoutExponent: 3, maxRetries: 3}
`

// routingFailure is the body of every error that Fission's router reports itself, unless debugEnv is set.
const routingFailure = "error sending request to function"

func routingTestSettings(t *testing.T, pair routingPair, token string) {
	authorization, closed, homeless := "\nAuthorization: "+token, pair.name+"-closed", pair.name+"-homeless"
	pair.trigger(t, fv1.HTTPTriggerSpec{RelativeURL: pair.base + "/users/{name}"})
	pair.deploy(t, lab.Function{Name: closed, Executor: fv1.ExecutorTypeContainer, Edit: func(f *fv1.Function) {
		f.Spec.PodSpec.Containers[0].Ports[0].ContainerPort = 8889
	}})
	lab.Eventually(t, "both functions with a closed port", func() error {
		if stock, managed := pair.send(t, "GET /NS/"+closed+authorization); stock.Body != routingFailure || managed.Body != routingFailure {
			return fmt.Errorf("they answer %+v and %+v", stock, managed)
		}
		return nil
	})

	t.Run("roundTrip sets the pauses between attempts, and their number", func(t *testing.T) {
		const pauses, defaultPauses = (400 + 1200) * time.Millisecond, 25 * time.Second
		for address, ns := range map[string]*lab.Namespace{pair.stock: pair.static, pair.bridge: pair.managed} {
			began := time.Now()
			sight := routingSendRaw(t, address, ns, "GET /NS/"+closed+authorization)
			assert.Equal(t, http.StatusInternalServerError, sight.Status, ns.Name)
			assert.WithinRange(t, time.Now(), began.Add(pauses), began.Add(defaultPauses), ns.Name)
		}
	})

	t.Run("useEncodedPath has no effect", func(t *testing.T) {
		assert.Equal(t, http.StatusNotFound, pair.compare(t, defaultEngine, "GET "+pair.base+"/users/a%2Fb"+authorization).Status)
		assert.Equal(t, "a b", pair.compare(t, defaultEngine, "GET "+pair.base+"/users/a%20b"+authorization).Seen.Header.Get("X-Fission-Params-Name"))
	})

	t.Run("tracesSampler overrules the caller", func(t *testing.T) {
		sight := pair.compare(t, defaultEngine, "GET "+pair.base+authorization+"\nTraceparent: 00-"+routingTraceID+"-00f067aa0ba902b7-00")
		assert.Equal(t, "the caller's trace, with the flags 01", sight.Seen.Header.Get("Traceparent"))
	})

	// The text is not compared, because it holds the executor's URL.
	t.Run("debugEnv tells the caller why there is no pod", func(t *testing.T) {
		for _, ns := range pair.namespaces(t) {
			ns.Function(lab.Function{Name: homeless, Environment: "missing", Edit: func(f *fv1.Function) { f.Spec.FunctionTimeout = 2 }})
		}
		var stock, managed routingSight
		lab.Eventually(t, "both functions with no Environment", func() error {
			if stock, managed = pair.send(t, "GET /fission-function/NS/"+homeless+authorization); stock.Status != 500 || managed.Status != 500 {
				return fmt.Errorf("they answer %+v and %+v", stock, managed)
			}
			return nil
		})
		assert.NotContains(t, []string{"", routingFailure}, stock.Body)
		assert.NotContains(t, []string{"", routingFailure}, managed.Body)
	})
}
