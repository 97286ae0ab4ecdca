package executorclient

import (
	"errors"
	"time"

	"nswatcher/internal/api/slots"
)

// The ways in which Borrow fails, apart from a RefusedError and the end of its context.
var (
	ErrTimeout = errors.New("no pod became ready within the function's timeout")
	ErrNoTurn  = errors.New("all the pods that the function's concurrency allows were busy for the whole of its timeout")
	ErrDeleted = errors.New("the function has been deleted")
)

// RefusedError says that the executor cannot start the function.
type RefusedError struct{ slots.Cause }

func (e *RefusedError) Error() string { return e.Message }

// Loan allows one call to an address. The borrower calls Free and then End, or else Refused.
type Loan struct {
	Address string
	// IsService is true if each new connection may reach another pod.
	IsService bool

	source *Source
	pod    *pod
	// isFresh is true if the executor has just lent the slot.
	isFresh bool
}

// Free gives the slot to the next call. As in Fission, that is when the reply begins, so that streams can share a pod.
func (l Loan) Free() {
	s, p := l.source, l.pod
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.busy >= p.kept {
		p.lastFull = time.Now()
	}
	if p.busy--; p.busy >= p.kept && p.use != slots.Service {
		s.reportNow() // The slot has been withdrawn.
	}
	s.dispatch(false)
}

// End says that the call's body or WebSocket has closed, so its pod may go.
func (l Loan) End() {
	s, p := l.source, l.pod
	s.mu.Lock()
	defer s.mu.Unlock()
	s.markUsed(p)
	if p.running--; p.running == 0 && p.kept == 0 {
		s.reportNow()
	}
}

// Refused ends a loan whose address has refused the connection. The executor then replaces the pod.
// A Service refuses until its first endpoint has reached this node, so it is kept.
func (l Loan) Refused() { l.giveUp(true) }

func (l Loan) giveUp(refuses bool) {
	if !l.IsService {
		l.source.mu.Lock()
		l.pod.kept, l.pod.refuses = 0, l.pod.refuses || refuses
		l.source.mu.Unlock()
	}
	l.Free()
	l.End()
}
