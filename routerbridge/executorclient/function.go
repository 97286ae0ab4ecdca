package executorclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
)

const (
	// retryBudget is the sum of the pauses that Fission's router makes between its five tries at the executor.
	retryBudget = 15 * time.Second
	firstPause  = time.Second
	// busyPause is shorter than Fission's, because asking for a pod that is busy costs the executor nothing.
	busyPause = 100 * time.Millisecond
	// loanMargin covers the time for which a slot is kept before its last call, and the time to return it.
	loanMargin = 10 * time.Second
	// longestWait bounds the wait for a function without a timeout of its own.
	longestWait = 10 * time.Minute

	// An executor is unreachable if a request has taken slowRequest, and a ping then takes pingTimeout.
	slowRequest = 250 * time.Millisecond
	pingTimeout = 500 * time.Millisecond
)

var errNotNeeded = errors.New("no call is waiting any more")

// untraced keeps the executor from starting a trace for a request that belongs to no call.
func untraced() http.Header {
	return http.Header{"Traceparent": {"00-00000000000000000000000000000001-0000000000000001-00"}}
}

// ExecutorError is an executor's refusal to give a function an address.
type ExecutorError struct{ Reply }

func (e *ExecutorError) Error() string { return strings.TrimSpace(string(e.Body)) }

// IsAboutFunction is true if the executor has tried to start the function, and could not.
func (e *ExecutorError) IsAboutFunction() bool {
	return e.Refusal == "" && !slices.Contains([]int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable}, e.Status)
}

// Source lends the addresses of one version of a Function.
type Source interface {
	// Borrow waits for an address. trace is asked for the call's trace headers if the executor has to be called.
	Borrow(ctx context.Context, trace func() http.Header) (Loan, error)
	// Close returns the idle slots to the executor. Calls that are waiting are still served.
	Close()
}

// Loan allows one call to an address. The borrower must end it with Return or Discard.
type Loan struct {
	Address string
	// IsService is true if each new connection may reach another pod.
	IsService bool
	// MayDial is false if the executor has not confirmed the address lately. A dead pod's IP may belong to
	// another tenant by now, so only connections that are already open may be used.
	MayDial bool

	releaser releaser
}

type releaser interface{ release(failed bool) }

// Return ends the loan.
func (l Loan) Return() { l.releaser.release(false) }

// Discard ends a loan whose address could not be reached.
func (l Loan) Discard() { l.releaser.release(true) }

// function makes the executor's calls about one version of a Function.
type function struct {
	client    *Client
	namespace string
	// whole is the Function as JSON, and key is the value of FunctionHeader.
	whole   []byte
	key     string
	timeout time.Duration
	// longestLoan is empty for a function that has a Service.
	longestLoan string
}

// NewSource makes the Source for a Function.
func (c *Client) NewSource(object *fission.WholeFunction, spec fission.InvocationSpec) (Source, error) {
	whole, wholeErr := json.Marshal(object)
	key, keyErr := json.Marshal(metav1.ObjectMeta{UID: object.UID, ResourceVersion: object.ResourceVersion, Generation: object.Generation})
	if err := errors.Join(wholeErr, keyErr); err != nil {
		return nil, fmt.Errorf("encoding Function %s: %w", object.Name, err)
	}
	f := &function{client: c, namespace: object.Namespace, whole: whole, key: string(key), timeout: longestWait}
	if spec.IsPooled() {
		f.longestLoan = (spec.CallTimeout() + loanMargin).String()
	}
	if spec.TimeoutSeconds > 0 {
		f.timeout = time.Duration(spec.TimeoutSeconds) * time.Second
	}
	switch {
	case !spec.IsPooled():
		return &service{function: f}, nil
	case spec.OnceOnly:
		return singleUse{f}, nil
	default:
		return &pods{function: f, perPod: max(spec.RequestsPerPod, 1)}, nil
	}
}

// getAddress retries until the executor answers 200. It gives up when Fission's router would, or when needed returns false.
func (f *function) getAddress(ctx context.Context, header http.Header, needed func() bool) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	header.Set(FunctionHeader, f.key)
	header.Set(LongestLoanHeader, f.longestLoan)
	afterFailure := backoff.NewExponentialBackOff(backoff.WithInitialInterval(firstPause), backoff.WithMultiplier(2), backoff.WithRandomizationFactor(0))
	for paused := time.Duration(0); ; {
		reply, err := f.client.Call(ctx, f.namespace, AddressCall, header, f.whole)
		if err != nil || reply.Status == http.StatusOK {
			return reply, err
		}
		pause := busyPause
		if reply.Status != http.StatusTooManyRequests {
			pause = afterFailure.NextBackOff()
		}
		if paused += pause; !reply.IsRetryable() || paused > retryBudget {
			return reply, &ExecutorError{reply}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return reply, &ExecutorError{reply}
		}
		if !needed() {
			return reply, errNotNeeded
		}
	}
}

// returnSlot tells the executor that a pod has room for one more call.
func (f *function) returnSlot(lent Reply) error {
	body, err := ReturnRequest(f.key, string(lent.Body))
	if err != nil {
		return err
	}
	header := untraced()
	header.Set(LoanHeader, lent.loan)
	ctx, cancel := context.WithTimeout(context.Background(), unreachableTimeout)
	defer cancel()
	_, err = f.client.Call(ctx, f.namespace, ReturnCall, header, body)
	return err
}

// watchReachability pings the executor if a request is slow, until stop is called. If the executor hangs or is gone,
// it calls lost with a context that ends when the executor answers again.
func (f *function) watchReachability(lost func(outage context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	timer := time.AfterFunc(slowRequest, func() {
		defer cancel()
		defer time.AfterFunc(pingTimeout, func() { lost(ctx) }).Stop()
		for ctx.Err() == nil {
			if _, err := f.client.Call(ctx, f.namespace, pingCall, untraced(), nil); err == nil {
				return
			}
		}
	})
	return func() {
		timer.Stop()
		cancel()
	}
}

// singleUse serves a Function with onceOnly, which gets a new pod for each call.
type singleUse struct{ *function }

type singleUseSlot struct {
	*function
	lent Reply
}

func (s singleUse) Borrow(ctx context.Context, trace func() http.Header) (Loan, error) {
	reply, err := s.getAddress(ctx, trace(), func() bool { return true })
	return Loan{Address: string(reply.Body), MayDial: true, releaser: singleUseSlot{s.function, reply}}, err
}

func (singleUse) Close() {}

func (s singleUseSlot) release(bool) {
	s.client.returning.Add(1)
	go func() {
		defer s.client.finishReturn()
		_ = s.returnSlot(s.lent) // An executor that cannot be reached has forgotten the slot.
	}()
}
