// Package executorclient is how a router pod calls the executor shards, the stock Fission executors that each serve one
// namespace. It dials the gateway of the pod that runs the shard directly, because a Service keeps routing to a pod for
// a moment after it is gone. The invoker borrows functions' addresses through a Source.
package executorclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"nswatcher/internal/notify"
)

const (
	// unreachableTimeout covers the takeover of a lapsed Lease. It does not bound a call that an executor is working on.
	unreachableTimeout = time.Minute
	firstRetry         = 20 * time.Millisecond
	longestRetry       = 250 * time.Millisecond
	// maxMessage is above the size of any object that the API server stores.
	maxMessage = 4 << 20
)

var errNoHolder = errors.New("the pod that runs its shard holds no Lease")

// Holder is a pod that runs executor shards. The zero value means that nobody holds its Lease.
type Holder struct {
	Address string
	// UID is the pod's UID. Replies must carry it in PodHeader, because a dead pod's IP may be reused by any other pod.
	UID string
}

// Reply is the answer of an executor shard, or the gateway's final refusal.
type Reply struct {
	Status int
	Body   []byte
	// Refusal is the gateway's reason, and empty if a shard has answered.
	Refusal   string
	Contended bool
	// loan is the value of LoanHeader.
	loan string
}

// IsRetryable reports whether Fission's router would ask again.
func (r Reply) IsRetryable() bool {
	return r.Refusal == "" && (r.Status == http.StatusTooManyRequests || r.Status >= http.StatusInternalServerError)
}

// Client calls the executor shards.
type Client struct {
	// PodOf names the shard pod that holds a namespace. It is empty for the executor's sidecar. Set it before any call.
	PodOf func(namespace string) string

	transport *http.Transport
	// returning counts the slots that are being returned to the executor.
	returning atomic.Int64
	returned  notify.Signal

	mu sync.Mutex
	// terms holds each pod's current term, by the name that PodOf returns.
	terms map[string]term
	// vacancy is the term used while a pod has no holder. It ends when any pod gets one, which wakes the waiting calls.
	vacancy term
}

// term is the period for which one Holder has a Lease. Its context is cancelled when the holder changes.
type term struct {
	Holder
	ctx context.Context
	end context.CancelFunc
}

func newTerm(holder Holder) term {
	t := term{Holder: holder}
	t.ctx, t.end = context.WithCancel(context.Background())
	return t
}

// New makes a Client that waits for SetHolder.
func New() *Client {
	return &Client{PodOf: func(string) string { return "" }, terms: map[string]term{}, vacancy: newTerm(Holder{}), transport: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 2 * time.Second}).DialContext,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}}
}

// SetHolder sends the calls for the executor's sidecar to another pod, including those that have no answer yet.
func (c *Client) SetHolder(holder Holder) { c.SetShardPod("", holder) }

// SetShardPod is SetHolder for one shard pod.
func (c *Client) SetShardPod(name string, holder Holder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last, known := c.terms[name]
	if holder == last.Holder {
		return
	}
	if known {
		last.end()
		delete(c.terms, name)
		c.transport.CloseIdleConnections()
	}
	if holder != (Holder{}) {
		c.terms[name] = newTerm(holder)
		c.vacancy.end()
		c.vacancy = newTerm(Holder{})
	}
}

// AwaitReturns waits until the slots of all closed Sources are back with the executor, or ctx ends.
func (c *Client) AwaitReturns(ctx context.Context) {
	c.returned.Await(ctx, func() bool { return c.returning.Load() == 0 })
}

func (c *Client) finishReturn() {
	c.returning.Add(-1)
	c.returned.Broadcast()
}

func (c *Client) current(namespace string) (Holder, context.Context) {
	pod := c.PodOf(namespace)
	c.mu.Lock()
	defer c.mu.Unlock()
	if t, known := c.terms[pod]; known {
		return t.Holder, t.ctx
	}
	return Holder{}, c.vacancy.ctx
}

// HasHolder reports whether some pod holds the Lease for the namespace's executor.
func (c *Client) HasHolder(namespace string) bool {
	holder, _ := c.current(namespace)
	return holder != Holder{}
}

// Ping wakes the namespace's shard, and returns when it answers or is refused.
func (c *Client) Ping(ctx context.Context, namespace string) error {
	_, err := c.Call(ctx, namespace, pingCall, nil, nil)
	return err
}

// Call posts to /v2/CALL of the namespace's executor shard. It tries again until a shard answers, as Fission's
// router does, but without its pauses of several seconds. header may be nil.
func (c *Client) Call(ctx context.Context, namespace, call string, header http.Header, body []byte) (Reply, error) {
	var giveUp time.Time
	pauses := backoff.NewExponentialBackOff(backoff.WithInitialInterval(firstRetry), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longestRetry), backoff.WithMaxElapsedTime(0))
	for {
		holder, termCtx := c.current(namespace)
		reply, err := c.attempt(ctx, termCtx, holder, "/ns/"+namespace+"/v2/"+call, header, body)
		if err == nil {
			return reply, nil
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(unreachableTimeout)
		}
		if ctx.Err() != nil || time.Now().After(giveUp) {
			return Reply{}, fmt.Errorf("the executor of namespace %s cannot be reached: %w", namespace, err)
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-termCtx.Done():
		case <-ctx.Done():
		}
	}
}

func (c *Client) attempt(ctx, termCtx context.Context, holder Holder, path string, header http.Header, body []byte) (Reply, error) {
	if holder.Address == "" {
		return Reply{}, errNoHolder
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(termCtx, cancel)()

	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+holder.Address+path, bytes.NewReader(body)) //nolint:gosec // The address is the Lease's.
	if err != nil {
		return Reply{}, err
	}
	if header != nil {
		request.Header = header.Clone()
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	reply := Reply{
		Status: response.StatusCode, Refusal: response.Header.Get(FinalHeader),
		Contended: response.Header.Get(ContendedHeader) != "", loan: response.Header.Get(LoanHeader),
	}
	if reply.Body, err = io.ReadAll(io.LimitReader(response.Body, maxMessage)); err != nil {
		return Reply{}, err
	}

	// Fission's executor never answers 502 or 503, so these come from the gateway.
	unavailable := reply.Status == http.StatusBadGateway || reply.Status == http.StatusServiceUnavailable
	switch {
	case response.Header.Get(PodHeader) != holder.UID:
		return Reply{}, fmt.Errorf("%s no longer belongs to the executor's pod", holder.Address)
	case unavailable && reply.Refusal == "":
		return Reply{}, errors.New(strings.TrimSpace(string(reply.Body)))
	default:
		return reply, nil
	}
}
