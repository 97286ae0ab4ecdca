package executorclient

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// scaledDownAfter is how long an address is used without waiting for the executor. The executor does not scale
// a function down within 5 s of a request for its address.
const scaledDownAfter = 4 * time.Second

// service serves a newdeploy or container Function, whose address is the name of a Service in its namespace.
// Asking for it again tells the executor that the function is in use, and scales it up from zero.
type service struct {
	*function

	mu        sync.Mutex
	address   string
	confirmed time.Time
	// asking is nil unless a request to the executor is under way.
	asking *addressRequest
}

type addressRequest struct {
	done chan struct{}
	err  error
	// unreachable is closed if the executor hangs or is gone.
	unreachable chan struct{}
}

func (s *service) Borrow(ctx context.Context, trace func() http.Header) (Loan, error) {
	s.mu.Lock()
	age, known := time.Since(s.confirmed), s.address != ""
	if s.asking == nil && age > exchangeAfter {
		s.asking = &addressRequest{done: make(chan struct{}), unreachable: make(chan struct{})}
		go s.ask(s.asking, trace()) //nolint:gosec // Other calls wait for the answer too, so it outlives this one.
	}
	asking, loan := s.asking, s.loan()
	s.mu.Unlock()
	if age < scaledDownAfter {
		return loan, nil
	}

	var unreachable chan struct{}
	if known {
		unreachable = asking.unreachable
	}
	select {
	case <-unreachable:
		return loan, nil
	case <-ctx.Done():
		return Loan{}, ctx.Err()
	case <-asking.done:
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.loan(), asking.err
	}
}

func (s *service) loan() Loan {
	return Loan{Address: s.address, IsService: true, MayDial: true, releaser: s}
}

func (s *service) ask(asking *addressRequest, trace http.Header) {
	defer close(asking.done)
	defer s.watchReachability(func(context.Context) { close(asking.unreachable) })()
	reply, err := s.getAddress(context.Background(), trace, func() bool { return true })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asking, asking.err = nil, err
	if err == nil {
		s.address, s.confirmed = string(reply.Body), time.Now()
	}
}

func (s *service) release(failed bool) {
	if failed {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.confirmed = time.Time{}
	}
}

func (*service) Close() {}
