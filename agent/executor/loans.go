package executor

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"nswatcher/routerbridge/executorclient"
)

// contendedFor is how long after its last HTTP 429 a function still counts as being at its concurrency limit.
const contendedFor = time.Minute

// loans tracks the requestsPerPod slots of poolmgr pods that routers keep between calls. It does what a single router
// cannot: it tells the other routers when one was refused a pod, and it returns the slots of a router that crashed.
type loans struct {
	transport http.RoundTripper
	contended *cache.Expiring

	mu   sync.Mutex
	open map[string]*time.Timer
}

func newLoans(transport http.RoundTripper) *loans {
	return &loans{transport: transport, contended: cache.NewExpiring(), open: map[string]*time.Timer{}}
}

// observe reads and annotates a shard's reply.
func (l *loans) observe(reply *http.Response) error {
	function := reply.Request.Header.Get(executorclient.FunctionHeader)
	longest, err := time.ParseDuration(reply.Request.Header.Get(executorclient.LongestLoanHeader))
	switch {
	case err != nil: // The request is not for a slot that will be kept.
	case reply.StatusCode == http.StatusTooManyRequests:
		l.contended.Set(function, struct{}{}, contendedFor)
	case reply.StatusCode == http.StatusOK:
		if _, contended := l.contended.Get(function); contended {
			reply.Header.Set(executorclient.ContendedHeader, "true")
		}
		return l.record(reply, function, longest)
	}
	return nil
}

func (l *loans) record(reply *http.Response, function string, longest time.Duration) error {
	address, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	_ = reply.Body.Close()
	reply.Body = io.NopCloser(bytes.NewReader(address))
	id, shard := rand.Text(), reply.Request.URL.Host
	reply.Header.Set(executorclient.LoanHeader, id)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[id] = time.AfterFunc(longest, func() {
		if !l.end(id) {
			return
		}
		if err := l.returnSlot(shard, function, string(address)); err != nil {
			slog.Debug("cannot return a slot that a router has not returned", "error", err)
		}
	})
	return nil
}

// end closes a loan. It returns true only once for each loan, so that no slot is returned twice.
func (l *loans) end(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	timer, isOpen := l.open[id]
	if isOpen {
		timer.Stop()
		delete(l.open, id)
	}
	return isOpen
}

func (l *loans) returnSlot(shard, function, address string) error {
	body, err := executorclient.ReturnRequest(function, address)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), gatewayTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+shard+"/v2/"+executorclient.ReturnCall, bytes.NewReader(body))
	if err != nil {
		return err
	}
	reply, err := l.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return reply.Body.Close()
}
