package worker

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"nswatcher/internal/api/heartbeat"
)

const routerFlag = "--routerUrl"

// newRelay proxies the shards' calls to the router and adds this pod's Lease term, so that the router can
// refuse them once another pod holds the Lease.
func newRelay(routerURL string, term func() heartbeat.Term) (http.Handler, error) {
	router, err := url.Parse(routerURL)
	if err != nil {
		return nil, fmt.Errorf("reading %s of Fission's container: %w", routerFlag, err)
	}
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(router)
			r.Out.Header.Set(heartbeat.TermHeader, term().String())
		},
		Transport: &http.Transport{
			Proxy:              http.ProxyFromEnvironment,
			DialContext:        (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			IdleConnTimeout:    90 * time.Second,
			DisableCompression: true,
		},
		// Abort the connection: Fission retries after a connection error, but not after any HTTP status.
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, err error) {
			slog.WarnContext(r.Context(), "a shard's call did not reach the router", "error", err)
			panic(http.ErrAbortHandler)
		},
	}, nil
}
