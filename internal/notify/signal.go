// Package notify lets goroutines wait for a condition without polling it.
package notify

import (
	"context"
	"sync"
	"time"
)

// Signal announces that a condition may have changed. The zero value is ready for use.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Broadcast wakes all waiting goroutines. Call it after the change.
func (s *Signal) Broadcast() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Next returns a channel that the next Broadcast closes. Get it before checking the condition.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Await checks done now and after each Broadcast. It returns false if ctx ends before done is true.
func (s *Signal) Await(ctx context.Context, done func() bool) bool {
	for {
		next := s.Next()
		if done() {
			return true
		}
		select {
		case <-next:
		case <-ctx.Done():
			return false
		}
	}
}

// AwaitFor is Await with a timeout.
func (s *Signal) AwaitFor(ctx context.Context, timeout time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.Await(ctx, done)
}
