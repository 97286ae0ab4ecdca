package router

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"nswatcher/internal/proxy"
	"nswatcher/routerbridge/routes"
)

const (
	// startHold is how long after the sidecar's start requests wait for the routes, which usually load sooner.
	startHold = 2 * time.Second
	peerPoll  = time.Second
	// aloneAfter is how many probes in a row must find no serving router before a pod without routes reports ready.
	aloneAfter = 5
	// loadingHeader marks the health replies of a pod that has not loaded its routes.
	loadingHeader = "X-Nswatcher-Loading"
)

var peerClient = &http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// loading tracks the period from the sidecar's start until the route table is complete. That period lasts for as
// long as the sidecar cannot read from the API server.
type loading struct {
	serviceURL string
	holdUntil  time.Time
	done       chan struct{}
	alone      atomic.Bool
}

func newLoading(serviceURL string) *loading {
	return &loading{serviceURL: serviceURL, holdUntil: time.Now().Add(startHold), done: make(chan struct{})}
}

func (l *loading) finish() { close(l.done) }

func (l *loading) isDone() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// ready fails while the routes are loading, so that this pod does not replace a working router. If no other router
// is serving, it succeeds, because serving only the static namespaces is better than serving none.
func (l *loading) ready() error {
	if l.isDone() || l.alone.Load() {
		return nil
	}
	return errors.New("the routes of managed namespaces are still loading")
}

// watchPeers checks whether another router is serving. It probes the router's Service, because a pod that cannot
// load its routes may be unable to list pods too.
func (l *loading) watchPeers(ctx context.Context) error {
	for misses := 0; ; {
		select {
		case <-time.After(peerPoll):
		case <-l.done:
			return nil
		case <-ctx.Done():
			return nil
		}
		if misses++; l.peerMayServe(ctx) {
			misses = 0
		}
		l.alone.Store(misses >= aloneAfter)
	}
}

// peerMayServe counts a timeout or a failed lookup as a peer, since a NetworkPolicy may be hiding one.
// A Service without endpoints refuses at once.
func (l *loading) peerMayServe(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.serviceURL+routes.HealthPath, nil)
	if err != nil {
		return true
	}
	response, err := peerClient.Do(request)
	if err != nil {
		_, lookupFailed := errors.AsType[*net.DNSError](err)
		failure, isNetwork := errors.AsType[net.Error](err)
		return lookupFailed || (isNetwork && failure.Timeout())
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK && response.Header.Get(loadingHeader) == ""
}

// guard keeps the Fission container from answering 404 for a managed route that this pod has not loaded yet.
func (l *loading) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !l.isDone() {
			select {
			case <-l.done:
			case <-time.After(time.Until(l.holdUntil)):
				if r.URL.Path == routes.HealthPath {
					w.Header().Set(loadingHeader, "true")
				}
				w = &unknownRouteWriter{ResponseWriter: w, request: r}
			}
		}
		next.ServeHTTP(w, r)
	})
}

var routesLoading = &proxy.Refusal{
	Status: http.StatusServiceUnavailable, IsBrief: true, Cause: proxy.Unavailable.Because("RouterLoading"),
	Text: "nswatcher: this router has not loaded the routes of managed namespaces yet",
}

// unknownRouteWriter replaces the Fission container's "404 page not found" with a 503. A function's own 404 is unchanged.
type unknownRouteWriter struct {
	http.ResponseWriter
	request  *http.Request
	replaced bool
}

func (w *unknownRouteWriter) WriteHeader(status int) {
	header := w.Header()
	if status != http.StatusNotFound || header.Get("X-Content-Type-Options") != "nosniff" || header.Get("Content-Length") != "19" {
		w.ResponseWriter.WriteHeader(status)
		return
	}
	w.replaced = true
	routesLoading.ServeHTTP(w.ResponseWriter, w.request)
}

func (w *unknownRouteWriter) Write(data []byte) (int, error) {
	if w.replaced {
		return len(data), nil
	}
	return w.ResponseWriter.Write(data)
}

// Unwrap lets the proxy flush streams and take over WebSockets.
func (w *unknownRouteWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
