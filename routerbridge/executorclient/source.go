package executorclient

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/slots"
)

const (
	// idleAfter is how long a slot must have been unused before it is yielded. A slot in steady use stays, and
	// the other router gets a pod of its own.
	idleAfter = 20 * time.Millisecond
	// tracedCalls is how many waiting calls have their trace reported.
	tracedCalls = 8
)

// Source lends the slots of one function to its calls, in the order of their arrival.
type Source struct {
	client   *Client
	function slots.Function
	// isOpen is false once the Function is deleted. Client.mu guards it.
	isOpen bool

	mu      sync.Mutex
	pods    []*pod
	waiters []*waiter
	owed    int
	seen    uint64
	isFull  bool
	// isActive is true while the Source waits for the next heartbeat to be reported.
	isActive bool
}

// pod has the slots at one address.
type pod struct {
	uid     types.UID
	address string
	use     slots.Use
	// kept slots may be lent again. busy ones wait for a reply to begin.
	kept, busy, running int
	// lastFull is when all kept slots were last busy.
	lastFull      time.Time
	used, refuses bool
	// witness is nil for a Service.
	witness *witness
}

type waiter struct {
	id          uint64
	since       time.Time
	traceparent string
	done        chan struct{}
	loan        Loan
	err         error
}

// Close fails the waiting calls of a Function that has been deleted. Calls that are running are still reported.
func (c *Client) Close(function types.UID) {
	var s *Source
	c.update(func() {
		if s = c.sources[function]; s != nil {
			s.isOpen = false
		}
	})
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refuse(math.MaxUint64, ErrDeleted)
	s.reportNow()
}

// Borrow waits for a slot until ctx ends. traceparent is called only if the call has to wait.
func (s *Source) Borrow(ctx context.Context, timeout time.Duration, traceparent func() string) (Loan, error) {
	for {
		loan, err := s.take(ctx, timeout, traceparent)
		// A dead pod's IP may belong to another tenant by now.
		if err != nil || loan.IsService || loan.isFresh || s.client.isConfirmed() || loan.pod.witness.answers(ctx) {
			return loan, err
		}
		loan.giveUp(false)
	}
}

func (s *Source) take(ctx context.Context, timeout time.Duration, traceparent func() string) (Loan, error) {
	s.mu.Lock()
	if p := s.freePod(); p != nil && len(s.waiters) == 0 {
		defer s.mu.Unlock()
		return s.lend(p), nil
	}
	if s.isClosed() {
		s.mu.Unlock()
		return Loan{}, ErrDeleted
	}
	w := &waiter{id: s.client.calls.Add(1), since: time.Now(), traceparent: traceparent(), done: make(chan struct{})}
	s.waiters = append(s.waiters, w)
	s.reportNow()
	s.mu.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, timeout, ErrTimeout)
	defer cancel()
	select {
	case <-w.done:
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.waiters, w)
	if i < 0 {
		return w.loan, w.err
	}
	s.waiters = slices.Delete(s.waiters, i, i+1)
	s.reportNow()
	if cause := context.Cause(ctx); !errors.Is(cause, ErrTimeout) || !s.isFull {
		return Loan{}, cause
	}
	return Loan{}, ErrNoTurn
}

func (s *Source) isClosed() bool {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	return !s.isOpen
}

func (s *Source) freePod() *pod {
	for _, p := range s.pods {
		if p.busy < p.kept || (p.use == slots.Service && p.kept > 0) {
			return p
		}
	}
	return nil
}

func (s *Source) lend(p *pod) Loan {
	p.busy++
	p.running++
	if p.use == slots.Once {
		p.kept = 0
	}
	s.markUsed(p)
	return Loan{Address: p.address, IsService: p.use == slots.Service, source: s, pod: p}
}

// dispatch hands free slots back to the executor if it has recalled any, and then to the oldest calls.
func (s *Source) dispatch(isFresh bool) {
	for p := s.freePod(); p != nil && (len(s.waiters) > 0 || s.owed > 0); p = s.freePod() {
		// A slot that has just been lent is for a call that has had its wait.
		if len(s.waiters) == 0 || (s.owed > 0 && !isFresh) {
			p.kept--
			s.owed--
		} else {
			w := s.waiters[0]
			s.waiters, w.loan = s.waiters[1:], s.lend(p)
			w.loan.isFresh = isFresh
			close(w.done)
		}
		s.reportNow()
	}
}

func (s *Source) refuse(through uint64, err error) {
	for len(s.waiters) > 0 && s.waiters[0].id <= through {
		s.waiters[0].err = err
		close(s.waiters[0].done)
		s.waiters = s.waiters[1:]
	}
}

func (s *Source) obey(command slots.Command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = command.Sequence
	i := slices.IndexFunc(s.pods, func(p *pod) bool { return p.uid == command.Pod })
	switch command.Action {
	case slots.Lend:
		if i < 0 {
			i, s.pods = len(s.pods), append(s.pods, &pod{uid: command.Pod, address: command.Address})
		}
		p := s.pods[i]
		p.use, p.kept, p.lastFull = command.Use, p.kept+command.Count, time.Now()
		if p.use == slots.OneAtATime && p.witness == nil {
			p.witness = newWitness(s.client.Dial, p.address)
		}
	case slots.Withdraw:
		if i >= 0 {
			s.pods[i].kept = 0
		}
	case slots.Yield:
		s.yield(command.Count)
	case slots.Recall:
		s.owed += command.Count
	case slots.Refuse:
		s.refuse(command.Through, &RefusedError{*command.Cause})
	case slots.Limit:
		s.isFull = command.Count > 0
	}
	s.dispatch(command.Action == slots.Lend)
	s.reportNow()
}

func (s *Source) yield(count int) {
	for _, p := range slices.Backward(s.pods) {
		if idle := min(p.kept-p.busy, count); idle > 0 && time.Since(p.lastFull) >= idleAfter {
			p.kept, count = p.kept-idle, count-idle
		}
	}
}

func (s *Source) reportNow() { s.client.update(func() { s.client.urgent.Insert(s) }) }

func (s *Source) markUsed(p *pod) {
	p.used = true
	if !s.isActive {
		s.isActive = true
		s.client.mu.Lock()
		defer s.client.mu.Unlock()
		s.client.active.Insert(s)
	}
}

// restart forgets what the last stream said, apart from the slots.
func (s *Source) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen, s.owed, s.isFull = 0, 0, false
}

func (s *Source) report() (_ slots.Report, isEmpty bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	report, kept := slots.Report{Function: s.function, Seen: s.seen}, 0
	for _, p := range s.pods {
		report.Pods = append(report.Pods, slots.PodUse{Pod: p.uid, Kept: p.kept, Held: max(p.kept, p.busy), Running: p.running, Used: p.used, Refuses: p.refuses})
		p.used, kept = false, kept+p.kept
	}
	s.owed, s.isActive = min(s.owed, kept), false
	report.Owed = s.owed
	for i, w := range s.waiters[:min(len(s.waiters), slots.MaxWaiting)] {
		report.Waiting = append(report.Waiting, slots.Call{ID: w.id, Waited: time.Since(w.since)})
		if i < tracedCalls {
			report.Waiting[i].Traceparent = w.traceparent
		}
	}
	s.pods = slices.DeleteFunc(s.pods, func(p *pod) bool {
		isUnused := p.kept == 0 && p.running == 0
		if isUnused {
			p.witness.close()
		}
		return isUnused
	})
	isEmpty = len(s.pods) == 0 && len(s.waiters) == 0
	// The executor forgets an empty account, and with it what it has said of the limit.
	s.isFull = s.isFull && !isEmpty
	return report, isEmpty
}
