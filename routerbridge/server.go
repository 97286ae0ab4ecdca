package routerbridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"nswatcher/internal/settings"
)

const drainPoll = 20 * time.Millisecond

// Server serves a handler until it is drained.
type Server struct {
	limits   settings.Routes
	server   http.Server
	draining atomic.Bool
	// inFlight also counts WebSockets, which http.Server forgets.
	inFlight atomic.Int64
}

// NewServer sets no timeouts, as Fission's router has none.
func NewServer(handler http.Handler, limits settings.Routes) *Server {
	s := &Server{limits: limits}
	s.server.ErrorLog = slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn)
	s.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.inFlight.Add(1)
		defer s.inFlight.Add(-1)
		if s.draining.Load() && r.Header.Get("Upgrade") == "" {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	return s
}

// Serve returns when ctx ends, cutting what has not been drained by then.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer context.AfterFunc(ctx, func() { _ = s.server.Close() })()
	if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving Fission's routes: %w", err)
	}
	<-ctx.Done()
	return nil
}

// Drain goes on serving while the pod leaves its Service, telling callers to connect anew. Then it
// stops listening, and waits for the requests in flight.
func (s *Server) Drain(ctx context.Context) {
	s.draining.Store(true)
	select {
	case <-time.After(s.limits.DrainDelay.Duration):
	case <-ctx.Done():
	}

	ctx, cancel := context.WithTimeout(ctx, s.limits.DrainTimeout.Duration)
	defer cancel()
	_ = s.server.Shutdown(ctx) // Its only error is that of ctx, which is seen below.
	for s.inFlight.Load() > 0 {
		select {
		case <-time.After(drainPoll):
		case <-ctx.Done():
			slog.WarnContext(ctx, "requests outlasted routes.drainTimeout and will be cut", "requests", s.inFlight.Load())
			return
		}
	}
}
