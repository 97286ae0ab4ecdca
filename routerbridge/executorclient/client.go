// Package executorclient is a router's side of the protocol in package slots. It keeps the slots that the executor has
// lent, so a warm call needs no message, and goes on while the executor is replaced. It dials the pod that holds the
// executor's Lease directly, because a Service keeps routing to a pod for a moment after it is gone.
package executorclient

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"nswatcher/internal/api/slots"
	"nswatcher/internal/notify"
)

// Holder is the pod that holds the executor's Lease. The zero value means that none does.
type Holder struct{ Address, UID string }

// Dialer is the type of net.Dialer.DialContext.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Client has a Source for each function that has been called.
type Client struct {
	// Dial opens the connections to the executor and to fetchers. It may be replaced before Run.
	Dial Dialer
	// token reads the ServiceAccount token, which the kubelet renews.
	token func() ([]byte, error)
	// confirmedUntil is the time, in Unix nanoseconds, until which the executor vouches for the addresses that it has lent.
	confirmedUntil atomic.Int64
	calls          atomic.Uint64

	changed notify.Signal
	mu      sync.Mutex
	holder  Holder
	sources map[types.UID]*Source
	// urgent Sources are reported at once, and active ones with the next heartbeat.
	urgent, active sets.Set[*Source]
	isStopping     bool
	hasStopped     bool
}

// New makes a Client. Run connects it to the Holder that SetHolder names.
func New(token func() ([]byte, error)) *Client {
	return &Client{
		Dial: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, token: token,
		sources: map[types.UID]*Source{}, urgent: sets.New[*Source](), active: sets.New[*Source](),
	}
}

// SetHolder moves the stream to another pod.
func (c *Client) SetHolder(holder Holder) {
	c.update(func() { c.holder = holder })
}

// HasHolder reports whether some pod holds the executor's Lease.
func (c *Client) HasHolder() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.holder != Holder{}
}

// Stop gives back all slots. Call it after the last call has ended. It returns when the executor has been told, or ctx ends.
func (c *Client) Stop(ctx context.Context) {
	c.update(func() { c.isStopping = true })
	c.await(ctx, func() bool { return c.hasStopped })
}

// Source returns the Source of a function.
func (c *Client) Source(function slots.Function) *Source { return c.source(function, true) }

func (c *Client) source(function slots.Function, isOpen bool) *Source {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.sources[function.UID]
	if s == nil {
		s = &Source{client: c, function: function}
		c.sources[function.UID] = s
	}
	s.isOpen = s.isOpen || isOpen
	return s
}

func (c *Client) update(change func()) {
	c.mu.Lock()
	change()
	c.mu.Unlock()
	c.changed.Broadcast()
}

func (c *Client) await(ctx context.Context, done func() bool) bool {
	return c.changed.Await(ctx, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return done()
	})
}

func (c *Client) isConfirmed() bool { return time.Now().UnixNano() < c.confirmedUntil.Load() }

// reports collects the reports that are due, and forgets the Sources of deleted functions once they hold nothing.
func (c *Client) reports(withActive bool) (reports []slots.Report) {
	c.mu.Lock()
	due := c.urgent
	c.urgent = sets.New[*Source]()
	if withActive {
		due, c.active = due.Union(c.active), sets.New[*Source]()
	}
	c.mu.Unlock()
	for s := range due {
		report, isEmpty := s.report()
		reports = append(reports, report)
		c.mu.Lock()
		if isEmpty && !s.isOpen && c.sources[s.function.UID] == s {
			delete(c.sources, s.function.UID)
		}
		c.mu.Unlock()
	}
	return reports
}

// allReports is for the first message of a stream.
func (c *Client) allReports() []slots.Report {
	c.mu.Lock()
	all := slices.Collect(maps.Values(c.sources))
	c.urgent.Insert(all...)
	c.mu.Unlock()
	for _, s := range all {
		s.restart()
	}
	return slices.DeleteFunc(c.reports(true), func(r slots.Report) bool { return len(r.Pods) == 0 && len(r.Waiting) == 0 })
}
