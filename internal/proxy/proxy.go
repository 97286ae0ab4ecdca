// Package proxy holds what nswatcher's reverse proxies share.
package proxy

import (
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
)

// Forward restores the query and the forwarding headers, which ReverseProxy edits before Rewrite, and
// appends the caller's address to X-Forwarded-For.
func Forward(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
	if caller, _, err := net.SplitHostPort(r.In.RemoteAddr); err == nil {
		if earlier := r.In.Header["X-Forwarded-For"]; len(earlier) > 0 {
			caller = strings.Join(earlier, ", ") + ", " + caller
		}
		r.Out.Header["X-Forwarded-For"] = []string{caller}
	}
}

// DebugLog sends a ReverseProxy's own messages to the debug log.
func DebugLog() *log.Logger { return log.New(debugWriter{}, "", 0) }

type debugWriter struct{}

func (debugWriter) Write(line []byte) (int, error) {
	slog.Debug(strings.TrimSpace(string(line)))
	return len(line), nil
}

// Body is a request body that ignores Close, so that a request that was never sent can be retried. It also remembers
// EOF, because the transport reads once more after it. By then a quick response may have made the server close the
// real body, and the read error would truncate the response.
type Body struct {
	body  io.Reader
	read  atomic.Bool
	ended bool
}

// Lend wraps the body of a caller's request.
func Lend(body io.Reader) *Body { return &Body{body: body} }

func (b *Body) Read(p []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	b.read.Store(true)
	n, err := b.body.Read(p)
	b.ended = errors.Is(err, io.EOF)
	return n, err
}

// WasRead is false for a nil Body.
func (b *Body) WasRead() bool { return b != nil && b.read.Load() }

// Close does nothing.
func (*Body) Close() error { return nil }

// IsPortForward reports whether a caller's IP address is the one that a port-forward to the pod has.
func IsPortForward(ip string) bool { return ip == "127.0.0.1" || ip == "::1" }

// IsFromIstio reports whether a request has come through Istio's proxy, which calls from a loopback address of its own.
func IsFromIstio(r *http.Request) bool {
	return strings.HasPrefix(r.RemoteAddr, "127.0.0.6:") || strings.HasPrefix(r.RemoteAddr, "[::6]:")
}
