package routerbridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"nswatcher/internal/notify"
	"nswatcher/internal/settings"
)

const (
	// resumeAfter is how long after a drain the server re-enables keep-alives, if the sidecar has not been told to stop.
	resumeAfter = 10 * time.Second
)

// Server serves a handler until it is drained.
type Server struct {
	limits   atomic.Pointer[settings.Routes]
	server   http.Server
	draining atomic.Bool
	// drainBegan is when Quiesce began. It is reset to nil once it is clear that only the Fission container was restarted.
	drainBegan atomic.Pointer[time.Time]
	// inFlight also counts WebSockets, which http.Server does not track.
	inFlight atomic.Int64
	idle     notify.Signal
}

// NewServer limits only the time for a request's header. Like Fission's router, it lets a body or a reply take any time.
func NewServer(handler http.Handler, limits settings.Routes) *Server {
	s := &Server{}
	s.SetLimits(limits)
	s.server.ConnState = noteState
	s.server.ErrorLog = slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn)
	s.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.inFlight.Add(1)
		defer s.finishRequest()
		if s.draining.Load() && r.Header.Get("Upgrade") == "" {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	return s
}

// SetLimits replaces the limits while the server runs. A zero limit gets its default.
func (s *Server) SetLimits(limits settings.Routes) {
	usual := settings.Default().Routes
	limits.MaxConnections, limits.HeaderTimeout = cmp.Or(limits.MaxConnections, usual.MaxConnections), cmp.Or(limits.HeaderTimeout, usual.HeaderTimeout)
	s.limits.Store(&limits)
}

// Serve returns when ctx ends, and closes the connections that have not been drained by then.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer context.AfterFunc(ctx, func() { _ = s.server.Close() })()
	limited := newConnections(listener, s.limits.Load)
	sweeping, stop := context.WithCancel(ctx)
	defer stop()
	go limited.sweep(sweeping)
	if err := s.server.Serve(limited); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving Fission's routes: %w", err)
	}
	<-ctx.Done()
	return nil
}

// Quiesce keeps serving while the pod is removed from its Service, tells clients to reconnect, and then waits for
// the requests in flight. It keeps listening, because it may be only the Fission container that restarts.
func (s *Server) Quiesce(ctx context.Context) {
	began := new(time.Now())
	s.drainBegan.Store(began)
	time.AfterFunc(s.limits.Load().DrainDelay.Duration+s.limits.Load().DrainTimeout.Duration+resumeAfter, func() {
		if s.drainBegan.CompareAndSwap(began, nil) {
			s.draining.Store(false)
			s.server.SetKeepAlivesEnabled(true)
		}
	})
	s.drain(ctx, *began, func(context.Context) { s.server.SetKeepAlivesEnabled(false) })
}

// Drain is like Quiesce, but also stops listening. After Quiesce it waits only for the rest of that drain's time.
func (s *Server) Drain(ctx context.Context) {
	began := cmp.Or(s.drainBegan.Swap(nil), new(time.Now()))
	s.drain(ctx, *began, func(ctx context.Context) {
		_ = s.server.Shutdown(ctx) // Its only error is that of ctx, which drain sees too.
	})
}

func (s *Server) drain(ctx context.Context, began time.Time, closeIdle func(context.Context)) {
	s.draining.Store(true)
	delayEnds := began.Add(s.limits.Load().DrainDelay.Duration)
	select {
	case <-time.After(time.Until(delayEnds)):
	case <-ctx.Done():
	}

	ctx, cancel := context.WithDeadline(ctx, delayEnds.Add(s.limits.Load().DrainTimeout.Duration))
	defer cancel()
	closeIdle(ctx)
	if !s.idle.Await(ctx, func() bool { return s.inFlight.Load() == 0 }) {
		slog.WarnContext(ctx, "requests did not finish within routes.drainTimeout and will be aborted", "requests", s.inFlight.Load())
	}
}

func (s *Server) finishRequest() {
	if s.inFlight.Add(-1) == 0 && s.draining.Load() {
		s.idle.Broadcast()
	}
}
