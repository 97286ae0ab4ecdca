package inline

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const deadline, tick = 10 * time.Second, time.Millisecond

func standard() *http.Transport {
	return &http.Transport{DialContext: new(net.Dialer).DialContext, MaxIdleConnsPerHost: 4, IdleConnTimeout: time.Minute, DisableCompression: true}
}

type server struct {
	*httptest.Server
	opened, closed atomic.Int32
}

func serve(t *testing.T, handler http.HandlerFunc) *server {
	s := &server{Server: httptest.NewUnstartedServer(handler)}
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.opened.Add(1)
		case http.StateClosed:
			s.closed.Add(1)
		default:
		}
	}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

func get(t *testing.T, transport http.RoundTripper, url string) string {
	response, err := (&http.Client{Transport: transport}).Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}

// obey echoes the request, in the manner that its query asks for.
func obey(w http.ResponseWriter, r *http.Request) {
	seen, _ := httputil.DumpRequest(r, true)
	query := r.URL.Query()
	w.Header()["Date"] = nil
	if query.Has("hints") {
		w.WriteHeader(http.StatusEarlyHints)
	}
	if query.Has("close") {
		w.Header().Set("Connection", "close")
	}
	if query.Has("trailer") {
		w.Header().Set("Trailer", "Sum")
	}
	status, _ := strconv.Atoi(query.Get("status"))
	w.WriteHeader(status)
	if query.Has("chunked") {
		_ = http.NewResponseController(w).Flush()
	}
	_, _ = w.Write(seen)
	w.Header().Set("Sum", strconv.Itoa(len(seen)))
}

// The transports live through all cases, so that one exchange can spoil the next.
func TestEveryExchangeEqualsThatOfNetHTTP(t *testing.T) {
	s, oracle, ours := serve(t, obey), standard(), &Transport{Standard: standard()}
	rapid.Check(t, func(t *rapid.T) {
		method := rapid.SampledFrom([]string{"GET", "HEAD", "POST", "DELETE"}).Draw(t, "method")
		size := rapid.SampledFrom([]int{0, 1, 5000, maxBody, maxBody + 1}).Draw(t, "size")
		manner := rapid.SliceOfDistinct(rapid.SampledFrom([]string{"hints", "close", "trailer", "chunked"}), rapid.ID).Draw(t, "manner")
		address := fmt.Sprintf("%s/?status=%d&%s", s.URL, rapid.SampledFrom([]int{200, 204, 304, 500}).Draw(t, "status"), strings.Join(manner, "&"))
		limit := rapid.SampledFrom([]int64{0, 10, 1 << 20}).Draw(t, "bytes read")

		outcome := func(transport http.RoundTripper) string {
			var early []int
			ctx := httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{
				Got1xxResponse: func(code int, _ textproto.MIMEHeader) error { early = append(early, code); return nil },
			})
			request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(make([]byte, size)))
			require.NoError(t, err)
			if size == 0 {
				request.Body = nil
			}
			response, err := transport.RoundTrip(request)
			require.NoError(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(io.LimitReader(response.Body, limit))
			require.NoError(t, err)
			if int64(len(body)) == limit {
				response.Trailer = nil // Whether it has arrived is chance.
			}
			return fmt.Sprintf("%v %d %v %q %v", early, response.StatusCode, response.Header, body, response.Trailer)
		}
		require.Equal(t, outcome(oracle), outcome(ours))
	})
}

func TestAConnectionIsReusedUntilItsServerClosesIt(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	transport := &Transport{Standard: standard()}
	for range 3 {
		assert.Equal(t, "hello", get(t, transport, s.URL))
	}
	assert.EqualValues(t, 1, s.opened.Load())

	s.CloseClientConnections()
	assert.Equal(t, "hello", get(t, transport, s.URL))
	assert.EqualValues(t, 2, s.opened.Load())
}

func TestAnIdleConnectionIsClosed(t *testing.T) {
	s := serve(t, func(http.ResponseWriter, *http.Request) {})
	transport := &Transport{Standard: standard()}
	transport.Standard.IdleConnTimeout = tick
	get(t, transport, s.URL)
	assert.Eventually(t, func() bool { return s.closed.Load() == 1 }, deadline, tick)
}

func TestACallerThatGoesAwayIsNoticedByTheServer(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	s := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		leave()
		<-r.Context().Done()
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL, nil)
	require.NoError(t, err)
	_, err = (&Transport{Standard: standard()}).RoundTrip(request) //nolint:bodyclose // There is none.
	require.ErrorIs(t, err, context.Canceled)
	assert.Eventually(t, func() bool { return s.closed.Load() == 1 }, deadline, tick)
}
