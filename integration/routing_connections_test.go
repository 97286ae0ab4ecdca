package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/echo"
)

// routingWaitCalled waits until a function has recorded a call, and returns all that it has recorded.
func routingWaitCalled(t *testing.T, ns *lab.Namespace, function, uri string) (calls []echo.Request) {
	t.Helper()
	lab.Eventually(t, "the function to be called at "+uri, func() error {
		if calls = ns.Calls(function); !slices.ContainsFunc(calls, func(call echo.Request) bool { return call.URI == uri }) {
			return fmt.Errorf("it has had %d other calls", len(calls))
		}
		return nil
	})
	return calls
}

func TestRoutingNeverSendsARequestTwice(t *testing.T) {
	lab.Parallel(t)
	pair := routingNewPair(t, lab.Drop)
	pooled := pair.name + "-pooled"
	pair.deploy(t, lab.Function{Name: pooled, Code: lab.Drop})
	pair.waitServed(t, "")
	// Go's HTTP client repeats all but the last two of these when a connection that it reused breaks.
	requests := []string{
		"GET %s", "HEAD %s", "OPTIONS %s", "POST %s\nIdempotency-Key: 1", "POST %s\nX-Idempotency-Key: 1\nContent-Length: 0",
		"POST %s\nContent-Length: 0", "POST %s\nContent-Length: 5\n\nhello",
	}

	for _, function := range []string{pair.name, pooled} {
		path, want := "/fission-function/NS/"+function, map[string]int{}
		for i, request := range requests {
			require.Equal(t, http.StatusOK, pair.compare(t, defaultEngine, "GET "+path).Status, "this call leaves a connection to reuse")
			query := fmt.Sprint("?drop=", i)
			assert.Equal(t, http.StatusInternalServerError, pair.compare(t, defaultEngine, fmt.Sprintf(request, path+query)).Status, request)
			want["/"+query] = 1
		}
		pair.compare(t, defaultEngine, "GET "+path+"?last")
		for _, ns := range pair.namespaces(t) {
			dropped := map[string]int{}
			for _, call := range routingWaitCalled(t, ns, function, "/?last") {
				if strings.Contains(call.URI, "drop") {
					dropped[call.URI]++
				}
			}
			assert.Equal(t, want, dropped, "%s/%s", ns.Name, function)
		}
	}
}

func TestRoutingSurvivesPodsThatCloseIdleConnections(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	functions := []lab.Endpoint{ns.Deploy(lab.Function{Code: lab.Idle}), ns.Deploy(lab.Function{Code: lab.Idle, Executor: fv1.ExecutorTypeContainer})}
	for _, function := range functions {
		lab.WaitServed(t, function.Path+"?idle=5s&announce", "ok")
	}
	for _, c := range []struct {
		query string
		pause time.Duration
	}{
		{"?idle=5s&announce", 5100 * time.Millisecond}, // as Node
		{"?idle=2s&announce", 2100 * time.Millisecond},
		{"?idle=50ms", 700 * time.Millisecond},
	} {
		for _, method := range []string{http.MethodPost, http.MethodGet} {
			for _, function := range functions {
				request, err := http.NewRequestWithContext(t.Context(), method, lab.RouterURL(function.Path+c.query), strings.NewReader("once"))
				require.NoError(t, err)
				reply, err := lab.Do(request)
				require.NoError(t, err)
				assert.Equal(t, "ok", reply.Body, "%s %s%s", method, function.Path, c.query)
			}
			time.Sleep(c.pause) // The idle time is the test's input.
		}
	}
	for _, function := range functions {
		assert.NoError(t, lab.Answers(function.Path, http.StatusOK, "ok"))
	}
}
