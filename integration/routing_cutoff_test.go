package integration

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
)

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
