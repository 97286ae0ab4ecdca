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

// awaitStartPermit returns false if ctx ends first. Otherwise, call done when the process serves or has failed.
func (s *Supervisor) awaitStartPermit(ctx context.Context) (done func(), granted bool) {
	request := make(chan struct{})
	s.mu.Lock()
	s.waitingStarts = append(s.waitingStarts, request)
	s.grantStartPermits()
	s.mu.Unlock()

	select {
	case <-request:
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

// grantStartPermits serves the longest waiting first. The caller holds the lock.
func (s *Supervisor) grantStartPermits() {
	for s.starting < startsAtOnce && len(s.waitingStarts) > 0 {
		close(s.waitingStarts[0])
		s.waitingStarts = s.waitingStarts[1:]
		s.starting++
	}
}
