package shard

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

// startPatience is how long one start may keep others waiting. A shard that hangs then goes on aside.
const startPatience = 3 * time.Second

// startsAtOnce keeps a pod with many tenants from starting all shards together, which would make each time out.
var startsAtOnce = min(2*runtime.GOMAXPROCS(0), 16)

// startRequest waits for its turn to start a process.
type startRequest struct {
	slot    *slot
	granted chan struct{}
}

// awaitTurn returns false if ctx ends first. Otherwise the caller calls done when the process serves or has failed.
func (s *Supervisor) awaitTurn(ctx context.Context, sl *slot) (done func(), granted bool) {
	request := startRequest{slot: sl, granted: make(chan struct{})}
	s.mu.Lock()
	s.waitingStarts = append(s.waitingStarts, request)
	s.grantTurns()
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
		s.grantTurns()
	})
	if ctx.Err() != nil {
		done()
		return nil, false
	}
	time.AfterFunc(startPatience, done)
	return done, true
}

// grantTurns takes the shards that have had a call first, and otherwise the oldest request. The caller holds the lock.
func (s *Supervisor) grantTurns() {
	now := time.Now()
	for s.starting < startsAtOnce && len(s.waitingStarts) > 0 {
		next := max(0, slices.IndexFunc(s.waitingStarts, func(r startRequest) bool { return r.slot.users > 0 || now.Before(r.slot.awakeUntil) }))
		close(s.waitingStarts[next].granted)
		s.waitingStarts = slices.Delete(s.waitingStarts, next, next+1)
		s.starting++
	}
}
