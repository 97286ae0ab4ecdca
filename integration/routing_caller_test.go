package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/echo"
)

func routingFetch(ctx context.Context, url string) (lab.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return lab.Response{}, err
	}
	return lab.Do(request)
}

// routingCaller is like lab.Steady, but shows which pod answered when, while the calls go on.
type routingCaller struct {
	// stop abandons the call in flight.
	stop func()

	mutex    sync.Mutex
	answers  []routingAnswer
	failures []string
}

type routingAnswer struct {
	began     time.Time
	pod, body string
}

// routingKeepCalling takes a path whose query starts with lab.Linger, and returns after the first answer.
func routingKeepCalling(t *testing.T, path string) *routingCaller {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	caller := &routingCaller{stop: func() { cancel(); calling.Wait() }}
	calling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			caller.call(ctx, path)
		}
	})
	t.Cleanup(caller.stop)
	caller.waitFor(t, "an answer", func(routingAnswer) bool { return true })
	return caller
}

func (c *routingCaller) call(ctx context.Context, path string) {
	began := time.Now()
	reply, err := routingFetch(ctx, lab.RouterURL(path))
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if err == nil && reply.Status == http.StatusOK {
		c.answers = append(c.answers, routingAnswer{began, reply.Header.Get(echo.PodHeader), reply.Body})
	} else if ctx.Err() == nil {
		c.failures = append(c.failures, fmt.Sprintf("%s HTTP %d %q: %v", began.Format("15:04:05.000"), reply.Status, reply.Body, err))
	}
}

// latest is the newest answer that matches, or the zero value.
func (c *routingCaller) latest(matches func(routingAnswer) bool) routingAnswer {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, answer := range slices.Backward(c.answers) {
		if matches(answer) {
			return answer
		}
	}
	return routingAnswer{}
}

// lastCallTo is when the newest call that the pod answered began.
func (c *routingCaller) lastCallTo(pod string) time.Time {
	return c.latest(func(a routingAnswer) bool { return a.pod == pod }).began
}

// pod is the one that gave the newest answer.
func (c *routingCaller) pod() string { return c.latest(func(routingAnswer) bool { return true }).pod }

func (c *routingCaller) waitFor(t *testing.T, what string, matches func(routingAnswer) bool) {
	t.Helper()
	lab.Eventually(t, what, func() error {
		if c.latest(matches).began.IsZero() {
			return errors.Join(fmt.Errorf("the newest answer is from pod %q", c.pod()), c.failed())
		}
		return nil
	})
}

func (c *routingCaller) waitForCallAfter(t *testing.T, moment time.Time) {
	t.Helper()
	c.waitFor(t, "an answer to a call after "+moment.Format(time.TimeOnly), func(a routingAnswer) bool { return a.began.After(moment) })
}

func (c *routingCaller) failed() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.failures) > 0 {
		return fmt.Errorf("%d calls failed, the last with: %s", len(c.failures), c.failures[len(c.failures)-1])
	}
	return nil
}

func (c *routingCaller) assertNoFailure(t *testing.T) {
	t.Helper()
	assert.NoError(t, c.failed())
}
