package executorclient

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// exchangeAfter is how long a slot is kept before it is returned to the executor. Returning slots lets the router
	// notice replaced pods, the executor reap idle pods, and other router replicas get their share.
	exchangeAfter = time.Second
	// busyWithin is how recently a slot must have been used for another to be taken in its place.
	busyWithin = 750 * time.Millisecond
	// confirmedFor is how long an address that the executor gave may be dialled.
	confirmedFor = 2 * exchangeAfter
)

// pods serves a poolmgr Function. Each of the executor's answers is one of a pod's requestsPerPod slots.
// A slot is kept for the next call, so that most calls need no request to the executor.
type pods struct {
	*function
	perPod int

	mu sync.Mutex
	// idle has the most recently used slot last, and waiters has the oldest call first. At least one of them is empty.
	idle    []*slot
	waiters []*waiter
	// pending counts the goroutines that will fetch a slot if a call needs one. There is only one for every perPod
	// waiters, because the executor starts a pod for each request that finds no free one.
	pending int
	// hasRoom is true if a slot went back while a fetch was pending. That fetch may be waiting for
	// a pod to start, so the next call asks for the free slot and does not wait with it.
	hasRoom bool
	// contended is true while the function is at its concurrency limit, when an idle slot would starve other replicas.
	contended bool
	closed    bool
}

type slot struct {
	pods      *pods
	lent      Reply
	address   string
	confirmed time.Time
	lastUsed  time.Time
	inUse     bool
	state     slotState
}

type slotState int

const (
	// A held slot may be lent.
	held slotState = iota
	// A due slot is returned to the executor when its call ends.
	due
	// A givenBack slot has been returned to the executor.
	givenBack
	// An unconfirmed slot is still lent although it was given back, because the executor cannot be reached.
	unconfirmed
)

type waiter struct {
	since time.Time
	done  chan struct{}
	loan  Loan
	err   error
}

func (p *pods) Borrow(ctx context.Context, trace func() http.Header) (Loan, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		s := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		return s.lend(), nil
	}
	w := &waiter{since: time.Now(), done: make(chan struct{})}
	p.waiters = append(p.waiters, w)
	p.fetchMore(trace)
	p.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	select {
	case <-w.done:
	case <-ctx.Done():
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.waiters, w); i >= 0 {
			p.waiters = slices.Delete(p.waiters, i, i+1)
			return Loan{}, ctx.Err()
		}
	}
	return w.loan, w.err
}

func (p *pods) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	idle := p.idle
	p.idle = nil
	for _, s := range idle {
		p.offer(s)
	}
}

func (s *slot) lend() Loan {
	s.inUse = true
	return Loan{Address: s.address, MayDial: time.Since(s.confirmed) < confirmedFor, releaser: s}
}

func (s *slot) release(failed bool) {
	p := s.pods
	p.mu.Lock()
	defer p.mu.Unlock()
	s.inUse, s.lastUsed = false, time.Now()
	switch {
	case s.state == givenBack:
	case s.state == unconfirmed && failed:
		s.state = givenBack
	case failed || s.state == due:
		p.giveBack(s, !failed)
	default:
		p.offer(s)
	}
}

// offer gives a free slot to the oldest waiting call, or keeps it. The caller holds the lock.
func (p *pods) offer(s *slot) {
	switch {
	case len(p.waiters) > 0:
		p.answer(s.lend(), nil)
	case s.state == unconfirmed && p.closed:
		s.state = givenBack
	case s.state == held && (p.closed || p.contended):
		p.giveBack(s, true)
	default:
		p.idle = append(p.idle, s)
	}
}

func (p *pods) answer(loan Loan, err error) {
	w := p.waiters[0]
	p.waiters = p.waiters[1:]
	w.loan, w.err = loan, err
	close(w.done)
}

// needsMoreSlots reports whether more calls are waiting than the pods that are being fetched have room for.
func (p *pods) needsMoreSlots() bool { return len(p.waiters) > p.pending*p.perPod }

func (p *pods) fetchMore(trace func() http.Header) {
	p.hasRoom = p.hasRoom && p.pending > 0
	for p.needsMoreSlots() || (p.hasRoom && len(p.waiters) > 0) {
		p.hasRoom = false
		p.pending++
		go p.fetch(trace())
	}
}

// fetch gets one slot from the executor, and gives it to the call that has waited longest.
func (p *pods) fetch(trace http.Header) {
	lastTry := time.Now()
	reply, err := p.getAddress(context.Background(), trace, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		lastTry = time.Now()
		return len(p.waiters) > (p.pending-1)*p.perPod
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending--
	if err == nil {
		s := &slot{pods: p, lent: reply, address: string(reply.Body), confirmed: time.Now()}
		time.AfterFunc(exchangeAfter, func() { p.expire(s) })
		p.contended = reply.Contended
		p.offer(s)
	}
	// Fail only the calls that arrived before the last try. Later ones get their own tries.
	for err != nil && !errors.Is(err, errNotNeeded) && p.needsMoreSlots() && !p.waiters[0].since.After(lastTry) {
		p.answer(Loan{}, err)
	}
	p.fetchMore(untraced)
}

func (p *pods) expire(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case s.state != held:
	case s.inUse:
		s.state = due
	default:
		p.removeIdle(s)
		p.giveBack(s, true)
	}
}

func (p *pods) removeIdle(s *slot) {
	p.idle = slices.DeleteFunc(p.idle, func(other *slot) bool { return other == s })
}

// giveBack returns a slot, and takes another if it was busy. The return comes first, or a pod with one slot
// would look full and the executor would start a second. The caller holds the lock.
func (p *pods) giveBack(s *slot, works bool) {
	s.state = givenBack
	p.pending++
	replace := works && !p.closed && !p.contended && time.Since(s.lastUsed) < busyWithin
	p.client.returning.Add(1)
	go func() {
		defer p.client.finishReturn()
		if works {
			defer p.watchReachability(func(outage context.Context) { p.lendDuring(outage, s) })()
		}
		for p.returnSlot(s.lent) != nil && p.isStillUsed(s) {
			continue
		}
		if replace {
			p.fetch(untraced())
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.pending--
		p.hasRoom = p.hasRoom || works
		p.fetchMore(untraced)
	}()
}

func (p *pods) isStillUsed(s *slot) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return s.state == unconfirmed && (s.inUse || time.Since(s.lastUsed) < unreachableTimeout)
}

// lendDuring keeps a function in steady use answering while its executor hangs or is gone.
func (p *pods) lendDuring(outage context.Context, s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if outage.Err() != nil {
		return
	}
	s.state = unconfirmed
	p.offer(s)
	context.AfterFunc(outage, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.state = givenBack
		p.removeIdle(s)
	})
}
