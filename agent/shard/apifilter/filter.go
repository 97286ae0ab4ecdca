// Package apifilter is a loopback proxy between shards and the API server. The sidecar runs one Filter, and the
// worker role opens a Session on it for each shard process. A Session's Rules edit or answer
// requests, which changes how stock Fission behaves without changing its code.
package apifilter

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
)

// Rule is middleware in front of the API server. It sees paths without the Session's secret prefix.
type Rule func(next http.Handler) http.Handler

// chain makes one rule of several. The first is the outermost.
func chain(rules ...Rule) Rule {
	return func(next http.Handler) http.Handler {
		for _, rule := range slices.Backward(rules) {
			next = rule(next)
		}
		return next
	}
}

// Filter adds the pod's credentials to the requests of open Sessions, and refuses all others.
type Filter struct {
	// Address is where the Filter listens. Set it before Open.
	Address string

	dir      string
	upstream http.Handler
	sessions sync.Map // secret → *Session
}

// New makes a Filter. Sessions' kubeconfig files go into dir.
func New(config *rest.Config, dir string) (*Filter, error) {
	upstream, err := Upstream(config)
	return &Filter{dir: dir, upstream: upstream}, err
}

// Upstream returns a proxy to the API server that adds the pod's credentials.
func Upstream(config *rest.Config) (http.Handler, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("reading the API server's address: %w", err)
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("connecting the API filter: %w", err)
	}
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(server)
			// The transport then asks for compression itself and undoes it, so rules see plain bodies.
			r.Out.Header.Del("Accept-Encoding")
			r.Out.Header.Del("Authorization")
		},
		ModifyResponse: applyBodyEdit,
		Transport:      transport,
		FlushInterval:  -1,
		BufferPool:     new(smallBuffers),
		// Every watch ends with a copy error, which is not worth logging.
		ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, "the API server cannot be reached: "+err.Error(), http.StatusServiceUnavailable)
		},
	}, nil
}

// Open gives one process access until ctx ends. The first rule is the outermost. The Session is ready
// once the process watches each of the resources, which an informer does after it has listed them.
func (f *Filter) Open(ctx context.Context, resources []string, rules ...Rule) (*Session, error) {
	session := newSession(filepath.Join(f.dir, "kubeconfig-"+rand.Text()), resources)
	secret, err := WriteKubeconfig(session.kubeconfig, f.Address)
	if err != nil {
		return nil, err
	}
	session.handler = http.StripPrefix("/"+secret, session.noteWatches(chain(rules...)(f.upstream)))
	f.sessions.Store(secret, session)
	context.AfterFunc(ctx, func() {
		f.sessions.Delete(secret)
		_ = os.Remove(session.kubeconfig)
	})
	return session, nil
}

func (f *Filter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	secret, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	found, _ := f.sessions.Load(secret)
	session, open := found.(*Session)
	if !open {
		http.Error(w, "only shards may use the API filter", http.StatusForbidden)
		return
	}
	session.handler.ServeHTTP(w, r)
}

// smallBuffers replaces the proxy's 32 KiB buffers, because each idle watch holds one.
type smallBuffers struct{}

func (*smallBuffers) Get() []byte { return make([]byte, 4<<10) }

func (*smallBuffers) Put([]byte) {}
