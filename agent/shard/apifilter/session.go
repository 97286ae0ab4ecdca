package apifilter

import (
	"context"
	"net/http"
	"path"
	"sync"
)

// Session is one shard process's access to the API server.
type Session struct {
	kubeconfig string
	handler    http.Handler
	// watched has a channel for each awaited resource, closed at its first watch.
	watched map[string]*signal
}

type signal struct {
	once sync.Once
	done chan struct{}
}

func newSession(kubeconfig string, resources []string) *Session {
	session := &Session{kubeconfig: kubeconfig, watched: map[string]*signal{}}
	for _, resource := range resources {
		session.watched[resource] = &signal{done: make(chan struct{})}
	}
	return session
}

// Env returns the KUBECONFIG variable that points the process at the filter.
func (s *Session) Env() string { return "KUBECONFIG=" + s.kubeconfig }

// AwaitReady returns once the process has begun to watch each awaited resource.
func (s *Session) AwaitReady(ctx context.Context) error {
	for _, watch := range s.watched {
		select {
		case <-watch.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *Session) noteWatches(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if watch := s.watched[path.Base(r.URL.Path)]; watch != nil && isWatch(r) {
			watch.once.Do(func() { close(watch.done) })
		}
		next.ServeHTTP(w, r)
	})
}
