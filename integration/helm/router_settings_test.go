package helm

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

// routingSettings are values for Fission's chart that change what its router does.
const routingSettings = `
debugEnv: true
openTelemetry: {tracesSampler: always_on}
router:
  useEncodedPath: true
  roundTrip: {timeout: 400ms, timeoutExponent: 3, maxRetries: 3}
`

func routingTestSettings(t *testing.T, pair routing.Pair, token string) {
	authorization, closed, homeless := "\nAuthorization: "+token, pair.Name+"-closed", pair.Name+"-homeless"
	pair.Trigger(t, fv1.HTTPTriggerSpec{RelativeURL: pair.Base + "/users/{name}"})
	pair.Deploy(t, lab.Function{Name: closed, Executor: fv1.ExecutorTypeContainer, Edit: func(f *fv1.Function) {
		f.Spec.PodSpec.Containers[0].Ports[0].ContainerPort = 8889
	}})
	lab.Eventually(t, "both functions with a closed port", func() error {
		if stock, managed := pair.Send(t, "GET /NS/"+closed+authorization); stock.Body != routing.Failure || managed.Body != routing.Failure {
			return fmt.Errorf("they answer %+v and %+v", stock, managed)
		}
		return nil
	})

	t.Run("roundTrip sets the pauses between attempts, and their number", func(t *testing.T) {
		const pauses, defaultPauses = (400 + 1200) * time.Millisecond, 25 * time.Second
		for _, way := range []struct {
			address string
			ns      *lab.Namespace
		}{{pair.Stock, pair.Static}, {pair.Bridge, pair.Static}, {pair.Bridge, pair.Managed}} {
			address, ns := way.address, way.ns
			began := time.Now()
			sight := routing.SendRaw(t, address, ns, "GET /NS/"+closed+authorization)
			assert.Equal(t, http.StatusInternalServerError, sight.Status, ns.Name)
			assert.WithinRange(t, time.Now(), began.Add(pauses), began.Add(defaultPauses), ns.Name)
		}
	})

	t.Run("useEncodedPath has no effect", func(t *testing.T) {
		assert.Equal(t, http.StatusNotFound, pair.Compare(t, "GET "+pair.Base+"/users/a%2Fb"+authorization).Status)
		assert.Equal(t, "a b", pair.Compare(t, "GET "+pair.Base+"/users/a%20b"+authorization).Seen.Header.Get("X-Fission-Params-Name"))
	})

	t.Run("tracesSampler overrules the caller", func(t *testing.T) {
		sight := pair.Compare(t, "GET "+pair.Base+authorization+"\nTraceparent: 00-"+routing.TraceID+"-00f067aa0ba902b7-00")
		assert.Equal(t, "the caller's trace, with the flags 01", sight.Seen.Header.Get("Traceparent"))
	})

	// The text is not compared, because it holds the executor's URL.
	t.Run("debugEnv tells the caller why there is no pod", func(t *testing.T) {
		for _, ns := range pair.Namespaces(t) {
			ns.Function(lab.Function{Name: homeless, Environment: "missing", Edit: func(f *fv1.Function) { f.Spec.FunctionTimeout = 2 }})
		}
		var stock, managed routing.Sight
		lab.Eventually(t, "both functions with no Environment", func() error {
			if stock, managed = pair.Send(t, "GET /fission-function/NS/"+homeless+authorization); stock.Status != 500 || managed.Status != 500 {
				return fmt.Errorf("they answer %+v and %+v", stock, managed)
			}
			return nil
		})
		assert.NotContains(t, []string{"", routing.Failure}, stock.Body)
		assert.NotContains(t, []string{"", routing.Failure}, managed.Body)
	})
}
