package executor

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"sync"

	"nswatcher/internal/api/slots"
	"nswatcher/internal/notify"
)

// maxAnonymousBytes bounds what is read from a caller before its token is checked.
const maxAnonymousBytes = 32 << 10

type wire = slots.Stream[slots.FromRouter, slots.FromExecutor]

// acceptRouter upgrades a router's request to a stream, and serves that until it breaks.
func (e *Executor) acceptRouter(w http.ResponseWriter, r *http.Request) {
	t := e.term.Load()
	if t == nil || r.Header.Get("Upgrade") != slots.Protocol {
		http.Error(w, "this pod does not hold the executor's Lease, or speaks another protocol", http.StatusServiceUnavailable)
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	limited := &io.LimitedReader{R: buffered, N: maxAnonymousBytes}
	connection := slots.NewStream[slots.FromRouter, slots.FromExecutor](conn, limited)
	defer connection.Close()
	defer context.AfterFunc(t.ctx, connection.Close)()
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n%s: %s\r\n\r\n", slots.Protocol, slots.PodHeader, e.Pod.UID)

	hello, err := connection.Receive()
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), slots.Timeout)
	defer cancel()
	router, err := e.tokens.podOf(ctx, hello.Token)
	if err != nil {
		t.routers.logRefusal.Do(func() { slog.WarnContext(ctx, "refused a stream", "from", r.RemoteAddr, "error", err) })
		return
	}
	limited.N = math.MaxInt64
	t.routers.serve(router, connection)
}

// stream is the executor's end of one router's connection.
type stream struct {
	wire *wire
	// replace ends the stream for a newer one of the same router. done is closed when that one may begin.
	replace context.CancelFunc
	done    chan struct{}

	mu       sync.Mutex
	commands []slots.Command
	queued   notify.Signal
}

// enqueue never blocks, so a slow router delays no other.
func (s *stream) enqueue(function slots.Function, commands []slots.Command) {
	s.mu.Lock()
	for _, command := range commands {
		command.Function = function
		s.commands = append(s.commands, command)
	}
	s.mu.Unlock()
	s.queued.Broadcast()
}

// send passes on the commands, with a heartbeat between them, until ctx ends or the connection breaks.
func (s *stream) send(ctx context.Context, isCurrent func() bool) {
	defer s.wire.Close()
	for message := (slots.FromExecutor{}); ctx.Err() == nil; {
		if message.Current = isCurrent(); s.wire.Send(message) != nil {
			return
		}
		s.queued.AwaitFor(ctx, slots.Heartbeat, func() bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			message.Commands, s.commands = s.commands, nil
			return len(message.Commands) > 0
		})
	}
}
