package shared

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

func TestRoutingNeverSendsARequestTwice(t *testing.T) {
	lab.Parallel(t)
	pair := routing.NewPair(t, lab.Drop)
	pooled, behindService := pair.Name+"-pooled", pair.Name+"-service"
	pair.Deploy(t, lab.Function{Name: pooled, Code: lab.Drop, Edit: lab.KeepConnections})
	pair.Deploy(t, lab.Function{Name: behindService, Code: lab.Drop, Executor: fv1.ExecutorTypeContainer, Edit: lab.KeepConnections})
	pair.WaitServed(t, "")
	// Go's HTTP client repeats all but the last two of these when a connection that it reused breaks.
	requests := []string{
		"GET %s", "HEAD %s", "OPTIONS %s", "POST %s\nIdempotency-Key: 1", "POST %s\nX-Idempotency-Key: 1\nContent-Length: 0",
		"POST %s\nContent-Length: 0", "POST %s\nContent-Length: 5\n\nhello",
	}

	for _, function := range []string{pair.Name, pooled, behindService} {
		path := "/fission-function/NS/" + function
		for i, request := range requests {
			require.Equal(t, http.StatusOK, pair.Compare(t, "GET "+path).Status, "this call leaves a connection to reuse")
			query := fmt.Sprint("?drop=", i)
			assert.Equal(t, http.StatusInternalServerError, pair.Compare(t, fmt.Sprintf(request, path+query)).Status, request)
		}
		pair.Compare(t, "GET "+path+"?last")
		for _, ns := range pair.Namespaces(t) {
			want, dropped := map[string]int{}, map[string]int{}
			for i := range requests {
				// The static function has been called through each router.
				want[fmt.Sprint("/?drop=", i)] = map[string]int{pair.Static.Name: 2, pair.Managed.Name: 1}[ns.Name]
			}
			for _, call := range routing.WaitCalled(t, ns, function, "/?last") {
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
	functions := []lab.Endpoint{
		ns.Deploy(lab.Function{Code: lab.Idle, Edit: lab.KeepConnections}),
		ns.Deploy(lab.Function{Code: lab.Idle, Executor: fv1.ExecutorTypeContainer, Edit: lab.KeepConnections}),
	}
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

func TestACallThatIsCutOffIsNeverAnsweredOK(t *testing.T) {
	lab.Parallel(t)
	sleeper := lab.Function{Code: lab.Sleep, Executor: fv1.ExecutorTypeContainer}
	for _, path := range []string{lab.Managed(t).Serve(sleeper).Path, lab.Static(t).Serve(sleeper).Path, "/no/such/path"} {
		for _, rest := range []string{"\r\n", "Content-Length: 100000\r\n\r\nhalf an upload"} {
			for range 20 {
				conn, err := net.DialTimeout("tcp", strings.TrimPrefix(lab.RouterURL(":80"), "http://"), lab.Timeout)
				require.NoError(t, err)
				require.NoError(t, conn.SetDeadline(time.Now().Add(lab.Timeout)))
				_, err = fmt.Fprintf(conn, "POST %s?for=30s HTTP/1.1\r\nHost: router\r\n%s", path, rest)
				require.NoError(t, err)
				require.NoError(t, conn.(*net.TCPConn).CloseWrite())
				response, err := http.ReadResponse(bufio.NewReader(conn), nil)
				require.NoError(t, err)
				assert.Contains(t, []int{499, http.StatusInternalServerError, http.StatusNotFound}, response.StatusCode, path)
				require.NoError(t, response.Body.Close())
				require.NoError(t, conn.Close())
			}
		}
	}
}
