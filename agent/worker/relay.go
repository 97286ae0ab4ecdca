package worker

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/time/rate"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/fission"
	"nswatcher/internal/proxy/delivery"
)

// relay passes a shard's call at /NAMESPACE/… on to the router, and repeats it until the function has had it. Fission's
// senders drop an event whatever the status of the reply, so they get none before then.
type relay struct {
	transport *http.Transport
	// term goes with each call, so that the router can refuse it once another pod holds the Lease.
	term             func() heartbeat.Term
	waitsForFunction bool
}

func newRelay(routerURL string, term func() heartbeat.Term, waitsForFunction bool) (http.Handler, error) {
	router, err := url.Parse(routerURL)
	if err != nil {
		return nil, fmt.Errorf("reading %s of Fission's container: %w", fission.RouterFlag, err)
	}
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			namespace, rest, _ := strings.Cut(strings.TrimPrefix(r.In.URL.Path, "/"), "/")
			r.Out.URL.Path, r.Out.URL.RawPath = "/"+rest, strings.TrimPrefix(r.In.URL.RawPath, "/"+namespace)
			r.SetURL(router)
			delivery.Address(r.Out, namespace)
		},
		Transport: relay{term: term, waitsForFunction: waitsForFunction, transport: &http.Transport{
			Proxy:              http.ProxyFromEnvironment,
			DialContext:        (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			IdleConnTimeout:    90 * time.Second,
			DisableCompression: true,
		}},
		// The shard has gone, so nothing reads a reply.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}, nil
}

func (r relay) RoundTrip(event *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(cmp.Or(event.Body, io.ReadCloser(http.NoBody)))
	if err != nil {
		return nil, err
	}
	logWaiting := rate.Sometimes{Interval: time.Minute}
	return backoff.RetryNotifyWithData(func() (*http.Response, error) { return r.attempt(event, body) },
		backoff.WithContext(delivery.Pauses(), event.Context()),
		func(err error, _ time.Duration) {
			logWaiting.Do(func() {
				slog.WarnContext(event.Context(), "an event waits until its function can have it", "namespace", delivery.NamespaceOf(event), "error", err)
			})
		})
}

func (r relay) attempt(event *http.Request, body []byte) (*http.Response, error) {
	request := event.Clone(event.Context())
	request.Header.Set(heartbeat.TermHeader, r.term().String())
	if event.Body != nil {
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	reply, err := r.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	result := delivery.Result(reply.Header.Get(delivery.ResultHeader))
	if result == delivery.Delivered || (result == delivery.CannotRun && !r.waitsForFunction) {
		reply.Header.Del(delivery.ResultHeader)
		return reply, nil
	}
	// The next attempt opens a new connection, which may reach another router pod.
	_ = reply.Body.Close()
	r.transport.CloseIdleConnections()
	return nil, fmt.Errorf("the router answered %s", reply.Status)
}
