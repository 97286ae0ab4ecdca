package lease

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// renewalWait lets a write that is made just after an API outage wait for the next renewal.
	renewalWait = 3 * time.Second
)

var errFenced = errors.New("this pod has not renewed its Lease in time, so it may not write")

// fence tracks the period after a renewal in which no other pod can have taken the Lease, so writes are safe.
type fence struct {
	mu    sync.Mutex
	until time.Time
	// open is cancelled at the time in until, unless a renewal extends it first.
	open  context.Context
	close context.CancelFunc
	timer *time.Timer
}

func (f *fence) openUntil(until time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.until = until
	if f.timer == nil || !f.timer.Stop() {
		f.open, f.close = context.WithCancel(context.Background()) //nolint:gosec // The timer calls it.
	}
	f.timer = time.AfterFunc(time.Until(until), f.close)
}

// period also checks the clock, because the timer fires late in a process that was suspended.
func (f *fence) period() (open context.Context, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.open, time.Now().Before(f.until)
}

// Current reports whether this sidecar holds the Lease and has renewed it in time.
func (l *Lease) Current() bool {
	_, ok := l.fence.period()
	return ok
}

// Fence wraps a transport to the API server. It allows writes only while the Lease is Current, and
// cancels writes in flight when it stops being Current. Reads are always allowed.
func (l *Lease) Fence(next http.RoundTripper) http.RoundTripper {
	return fencedTransport{lease: l, next: next}
}

type fencedTransport struct {
	lease *Lease
	next  http.RoundTripper
}

func (t fencedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return t.next.RoundTrip(request)
	}
	open, ok := t.lease.awaitRenewal(request.Context())
	if !ok {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, errFenced
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	defer context.AfterFunc(open, func() { cancel(errFenced) })()
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel(err)
		return nil, err
	}
	response.Body = cancelOnClose{ReadCloser: response.Body, cancel: cancel}
	return response, nil
}

func (l *Lease) awaitRenewal(ctx context.Context) (open context.Context, ok bool) {
	l.updated.AwaitFor(ctx, renewalWait, func() bool {
		open, ok = l.fence.period()
		return ok || !l.IsLeader()
	})
	return open, ok
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b cancelOnClose) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
