package invoker

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkCall is for profiling. `make bench` has the figures that count.
func BenchmarkCall(b *testing.B) {
	r := newRig(b, defaults(), func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	pod, err := url.Parse(r.pod.Load().URL)
	require.NoError(b, err)
	bare := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(pod) }, Transport: &http.Transport{MaxIdleConnsPerHost: 64}, BufferPool: copyBuffers,
	})
	defer bare.Close()

	for name, proxy := range map[string]string{"invoker": r.url, "bare proxy": bare.URL} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetParallelism(8)
			b.RunParallel(func(calls *testing.PB) {
				conn, err := net.Dial("tcp", strings.TrimPrefix(proxy, "http://"))
				require.NoError(b, err)
				defer conn.Close()
				for replies := bufio.NewReader(conn); calls.Next(); {
					_, _ = io.WriteString(conn, "GET /p HTTP/1.1\r\nHost: h\r\n\r\n")
					reply, err := http.ReadResponse(replies, nil)
					require.NoError(b, err)
					require.NoError(b, reply.Body.Close())
				}
			})
		})
	}
}
