package routerbridge

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"nswatcher/internal/buffers"
	"nswatcher/internal/inline"
)

var errConnectionLost = errors.New("the connection broke after the request was sent")

// forwarder passes requests to routers on loopback, changing as little as HTTP allows.
type forwarder struct {
	proxy httputil.ReverseProxy
}

// delivery follows one request through the proxy and its transport.
type delivery struct {
	address  string
	attempts int
	err      error
}

type deliveryKey struct{}

func deliveryOf(r *http.Request) *delivery {
	d, _ := r.Context().Value(deliveryKey{}).(*delivery)
	return d
}

func newForwarder() *forwarder {
	return &forwarder{proxy: httputil.ReverseProxy{
		Rewrite: rewrite,
		Transport: &inline.Transport{Standard: &http.Transport{
			Proxy:                 refuseReplay,
			DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			MaxIdleConnsPerHost:   256,
			IdleConnTimeout:       90 * time.Second,
			ExpectContinueTimeout: time.Second,
			DisableCompression:    true,
		}},
		BufferPool:   &buffers.Pool{Size: 32 << 10},
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, err error) { deliveryOf(r).err = err },
		ErrorLog:     slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}}
}

// forward returns an error only if nothing has been written to the client.
func (f *forwarder) forward(w http.ResponseWriter, r *http.Request, address string) error {
	d := &delivery{address: address}
	out := r.WithContext(context.WithValue(r.Context(), deliveryKey{}, d))
	out.Body = &lentBody{body: r.Body}
	// A nil value keeps the server from guessing a type that the router did not send.
	w.Header()["Content-Type"] = nil
	f.proxy.ServeHTTP(w, out)
	return d.err
}

// neverSent is true if the router cannot have seen the request, whose body is then unread.
func neverSent(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

// refuseReplay is asked before each attempt. The standard transport would otherwise send a GET again when a
// connection breaks, and call the function twice.
func refuseReplay(r *http.Request) (*url.URL, error) {
	d := deliveryOf(r)
	if d.attempts++; d.attempts > 1 {
		return nil, errConnectionLost
	}
	return nil, nil //nolint:nilnil // No proxy, as http.Transport defines it.
}

func rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme, r.Out.URL.Host = "http", deliveryOf(r.In).address
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
	// The router's peer is now the bridge, so the caller's address has to travel in the header.
	if caller, _, err := net.SplitHostPort(r.In.RemoteAddr); err == nil {
		if earlier := r.In.Header["X-Forwarded-For"]; len(earlier) > 0 {
			caller = strings.Join(earlier, ", ") + ", " + caller
		}
		r.Out.Header["X-Forwarded-For"] = []string{caller}
	}
}

// lentBody stays open, so that a request that was never sent can wait for another try. It also remembers
// its end: the transport reads once more after that, by when a quick reply may have made the server
// close the real body, and the error would cut the reply short.
type lentBody struct {
	body  io.Reader
	ended bool
}

func (b *lentBody) Read(p []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	n, err := b.body.Read(p)
	b.ended = errors.Is(err, io.EOF)
	return n, err
}

func (*lentBody) Close() error { return nil }
