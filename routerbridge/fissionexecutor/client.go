// Package fissionexecutor gets the addresses of static namespaces' functions from Fission's own executor.
// It sends the requests that Fission's router would, and repeats them as often.
package fissionexecutor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.opentelemetry.io/otel/propagation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/notify"
)

const (
	addressPath = "/v2/getServiceForFunction"
	releasePath = "/v2/unTapService"
	tapPath     = "/v2/tapServices"

	// A request that fails is repeated after 1, 2, 4 and 8 seconds.
	firstPause = time.Second
	maxRetries = 4

	tapInterval   = 5 * time.Second
	maxReplyBytes = 64 << 10
)

// StatusError is an answer of the executor other than 200.
type StatusError struct {
	Status  int
	Message string
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("Fission's executor answered %d: %s", e.Status, e.Message)
}

// IsFull reports whether the function's concurrency allowed no further pod.
func (e *StatusError) IsFull() bool { return e.Status == http.StatusTooManyRequests }

func (e *StatusError) mayPass() bool {
	return e.IsFull() || e.Status >= http.StatusInternalServerError && e.Status != http.StatusNotImplemented
}

// Options are the settings of Fission's router.
type Options struct {
	URL string
	// TriesPerAddress is how many connections to an address may fail before the executor is asked for another.
	TriesPerAddress int
	// ReleaseTimeout bounds telling the executor that a pod is free.
	ReleaseTimeout time.Duration
	Propagator     propagation.TextMapPropagator
}

// Client is safe for concurrent use.
type Client struct {
	Options
	transport http.RoundTripper

	// releasing counts the pods whose release is still on its way.
	releasing atomic.Int64
	released  notify.Signal

	mu sync.Mutex
	// tapped has the Services, by address, that have been called since the executor was last told.
	tapped map[string]use
}

// use tells the executor about an address of a function.
type use struct {
	Function     metav1.ObjectMeta `json:"FnMetadata"`
	ExecutorType string            `json:"FnExecutorType"`
	Address      string            `json:"ServiceURL"`
}

// New makes a Client. Services are scaled down as idle unless Run runs.
func New(options Options) *Client {
	options.URL = strings.TrimSuffix(options.URL, "/")
	return &Client{Options: options, tapped: map[string]use{}, transport: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
		// If the executor's node is lost, each idle connection makes one call hang.
		IdleConnTimeout: 2 * time.Second,
	}}
}

// Run tells the executor which Services are in use, until ctx ends.
func (c *Client) Run(ctx context.Context) {
	var sending sync.WaitGroup
	defer sending.Wait()
	for ticks := time.Tick(tapInterval); ; {
		select {
		case <-ticks:
			sending.Go(func() { c.sendTaps(ctx) })
		case <-ctx.Done():
			return
		}
	}
}

// Stop returns once the executor knows of every call that has ended, or ctx ends. It would count their pods as busy for good.
func (c *Client) Stop(ctx context.Context) {
	c.released.Await(ctx, func() bool { return c.releasing.Load() == 0 })
	c.sendTaps(ctx)
}

func (c *Client) tap(service use) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tapped[service.Address] = service
}

func (c *Client) sendTaps(ctx context.Context) {
	c.mu.Lock()
	services := slices.Collect(maps.Values(c.tapped))
	clear(c.tapped)
	c.mu.Unlock()
	if len(services) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	body, _ := json.Marshal(services) // This type always encodes.
	if _, err := c.post(ctx, tapPath, body); err != nil {
		slog.DebugContext(ctx, "telling Fission's executor which Services are in use", "error", err)
	}
}

// release gives a pod's slot back in the background, and then calls done.
func (c *Client) release(ctx context.Context, pod use, done func()) {
	c.releasing.Add(1)
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.ReleaseTimeout)
		defer cancel()
		body, _ := json.Marshal(pod) // This type always encodes.
		if _, err := c.post(ctx, releasePath, body); err != nil {
			slog.WarnContext(ctx, "Fission's executor was not told that a pod is free", "namespace", pod.Function.Namespace, "function", pod.Function.Name, "error", err)
		}
		done()
		c.releasing.Add(-1)
		c.released.Broadcast()
	}()
}

// post returns the error of the last attempt, even if ctx ends during the pause after it.
func (c *Client) post(ctx context.Context, path string, body []byte) (reply string, err error) {
	pauses := backoff.NewExponentialBackOff(backoff.WithInitialInterval(firstPause), backoff.WithMultiplier(2), backoff.WithRandomizationFactor(0), backoff.WithMaxElapsedTime(0))
	_ = backoff.Retry(func() error {
		reply, err = c.postOnce(ctx, path, body)
		if refusal, answered := errors.AsType[*StatusError](err); answered && !refusal.mayPass() {
			return backoff.Permanent(err)
		}
		return err
	}, backoff.WithContext(backoff.WithMaxRetries(pauses, maxRetries), ctx))
	return reply, err
}

func (c *Client) postOnce(ctx context.Context, path string, body []byte) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	c.Propagator.Inject(ctx, propagation.HeaderCarrier(request.Header))
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return "", fmt.Errorf("asking Fission's executor: %w", err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil {
		return "", fmt.Errorf("reading the answer of Fission's executor: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		return "", &StatusError{Status: response.StatusCode, Message: strings.TrimSpace(string(reply))}
	}
	return string(reply), nil
}
