package apifilter

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// adoptionTimeout is how long a pool waits to be adopted before it is deleted after all.
	adoptionTimeout = 30 * time.Second
	maxDeleteBody   = 4 << 10
	deleted         = `{"apiVersion":"v1","kind":"Status","status":"Success"}`
)

// KeepPools delays a starting executor's deletion of the previous executor's pools. The executor then finds
// each Deployment in place and adopts it, so the next call gets a warm pod and does not wait for a new one.
// isCurrent selects the Deployments that the executor is about to recreate. ctx ends with the process.
//
// Fission's own ADOPT_EXISTING_RESOURCES would do the same, but stalls each start for 30 s.
func KeepPools(ctx context.Context, namespace string, isCurrent func(deployment string) bool) Rule {
	prefix := "/apis/apps/v1/namespaces/" + namespace + "/deployments/"
	return func(next http.Handler) http.Handler {
		pools := &keptPools{next: next, held: map[string]bool{}}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			name, isDeployment := strings.CutPrefix(r.URL.Path, prefix)
			switch starting := pools.isStarting(r); {
			case !isDeployment || r.Method == http.MethodGet:
			case starting && r.Method == http.MethodDelete && isCurrent(name):
				pools.hold(ctx, name, r)
				w.Header().Set("Content-Type", "application/json")
				_, _ = io.WriteString(w, deleted)
				return
			default:
				pools.release(name)
			}
			next.ServeHTTP(w, r)
		})
	}
}

type keptPools struct {
	next http.Handler

	mu       sync.Mutex
	watching bool
	held     map[string]bool
}

// isStarting is true before the first watch. The executor cleans up before it starts its informers.
func (p *keptPools) isStarting(r *http.Request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watching = p.watching || isWatch(r)
	return !p.watching
}

func (p *keptPools) hold(ctx context.Context, name string, r *http.Request) {
	options, _ := io.ReadAll(io.LimitReader(r.Body, maxDeleteBody))
	later := r.Clone(ctx)
	later.Body = io.NopCloser(bytes.NewReader(options))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held[name] = true
	time.AfterFunc(adoptionTimeout, func() {
		if p.release(name) && ctx.Err() == nil {
			bufferReply(p.next, later)
		}
	})
}

func (p *keptPools) release(name string) (wasHeld bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wasHeld = p.held[name]
	delete(p.held, name)
	return wasHeld
}
