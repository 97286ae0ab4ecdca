package shard

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

// startPermitTimeout is how long one start may block others. A slower start continues without its permit.
const startPermitTimeout = 3 * time.Second

// startsAtOnce keeps a pod with many tenants from starting all shards together, which would make each time out.
var startsAtOnce = min(2*runtime.GOMAXPROCS(0), 16)

// startRequest is a shard that is waiting for a start permit.
type startRequest struct {
	entry   *entry
	granted chan struct{}
}

// awaitStartPermit returns false if ctx ends first. Otherwise, call done when the process serves or has failed.
func (s *Supervisor) awaitStartPermit(ctx context.Context, e *entry) (done func(), granted bool) {
	request := startRequest{entry: e, granted: make(chan struct{})}
	s.mu.Lock()
	s.waitingStarts = append(s.waitingStarts, request)
	s.grantStartPermits()
	s.mu.Unlock()

	select {
	case <-request.granted:
	case <-ctx.Done():
	}
	done = sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if position := slices.Index(s.waitingStarts, request); position >= 0 {
			s.waitingStarts = slices.Delete(s.waitingStarts, position, position+1)
			return
		}
		s.starting--
		s.grantStartPermits()
	})
	if ctx.Err() != nil {
		done()
		return nil, false
	}
	time.AfterFunc(startPermitTimeout, done)
	return done, true
}

// grantStartPermits prefers shards with a current or recent request, then the longest waiting. The caller holds the lock.
func (s *Supervisor) grantStartPermits() {
	now := time.Now()
	for s.starting < startsAtOnce && len(s.waitingStarts) > 0 {
		next := max(0, slices.IndexFunc(s.waitingStarts, func(r startRequest) bool { return r.entry.requests > 0 || now.Before(r.entry.awakeUntil) }))
		close(s.waitingStarts[next].granted)
		s.waitingStarts = slices.Delete(s.waitingStarts, next, next+1)
		s.starting++
	}
}
