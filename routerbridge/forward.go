package routerbridge

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"nswatcher/internal/proxy"
)

var errConnectionLost = errors.New("the connection broke after the request was sent")

// forwarder passes requests to routers on loopback, changing as little as HTTP allows.
type forwarder struct {
	proxy httputil.ReverseProxy
}

// forwarding is the state of one request, shared by the proxy and its transport.
type forwarding struct {
	address string
	// answersItself is true if no function is involved.
	answersItself bool
	attempts      int
	err           error
}

type forwardingKey struct{}

func forwardingOf(r *http.Request) *forwarding {
	d, _ := r.Context().Value(forwardingKey{}).(*forwarding)
	return d
}

func newForwarder() *forwarder {
	return &forwarder{proxy: httputil.ReverseProxy{
		Rewrite: rewrite, ModifyResponse: explain,
		Transport: &http.Transport{
			Proxy:                 refuseReplay,
			DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			MaxIdleConnsPerHost:   256,
			IdleConnTimeout:       90 * time.Second,
			ExpectContinueTimeout: time.Second,
			DisableCompression:    true,
		},
		BufferPool:   &proxy.Buffers{Size: 32 << 10},
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, err error) { forwardingOf(r).err = err },
		ErrorLog:     proxy.DebugLog(),
	}}
}

// forward returns an error only if nothing has been written to the client.
func (f *forwarder) forward(w http.ResponseWriter, r *http.Request, address string, answersItself bool) error {
	d := &forwarding{address: address, answersItself: answersItself}
	out := r.WithContext(context.WithValue(r.Context(), forwardingKey{}, d))
	out.Body = proxy.Lend(r.Body)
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

// refuseReplay is the transport's Proxy function, which runs before each attempt. It fails any second attempt, because
// the transport would otherwise resend a GET when a connection breaks, and call the function twice.
func refuseReplay(r *http.Request) (*url.URL, error) {
	d := forwardingOf(r)
	if d.attempts++; d.attempts > 1 {
		return nil, errConnectionLost
	}
	return nil, nil //nolint:nilnil // No proxy, as http.Transport defines it.
}

func rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme, r.Out.URL.Host = "http", forwardingOf(r.In).address
	if r.In.URL.IsAbs() {
		// The router shows a function the request's target in X-Fission-Full-Url, so it must stay as it was sent.
		r.Out.URL.Opaque, _, _ = strings.Cut(r.In.RequestURI, "?")
	}
	// The router's peer is now the bridge, so the caller's address has to travel in the header.
	proxy.Forward(r)
}

// causesByStatus has the answers that Fission's router gives to a request that matches no function.
var causesByStatus = map[int]proxy.Cause{
	http.StatusMovedPermanently: proxy.OwnResponse.Because("UncleanPath"),
	http.StatusUnauthorized:     proxy.Denied.Because("Unauthorized"),
	http.StatusNotFound:         proxy.NotFound.Because("NoRoute"),
	http.StatusMethodNotAllowed: proxy.BadRequest.Because("WrongMethod"),
}

func explain(response *http.Response) error {
	if cause, known := causesByStatus[response.StatusCode]; known && forwardingOf(response.Request).answersItself {
		cause.Explain(response.Header, response.Request)
	}
	return nil
}
