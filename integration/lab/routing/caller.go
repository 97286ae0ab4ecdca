package routing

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

// Fetch is lab.Fetch with a context.
func Fetch(ctx context.Context, url string) (lab.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return lab.Response{}, err
	}
	return lab.Do(request)
}

// Caller is like lab.Steady, but shows which pod answered when, while the calls go on.
type Caller struct {
	// Stop abandons the call in flight.
	Stop func()

	mutex    sync.Mutex
	answers  []Answer
	failures []string
}

// Answer is one successful call.
type Answer struct {
	Began     time.Time
	Pod, Body string
}

// KeepCalling takes a path whose query starts with lab.Linger, and returns after the first answer.
func KeepCalling(t *testing.T, path string) *Caller {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	caller := &Caller{Stop: func() { cancel(); calling.Wait() }}
	calling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			caller.call(ctx, path)
		}
	})
	t.Cleanup(caller.Stop)
	caller.WaitFor(t, "an answer", func(Answer) bool { return true })
	return caller
}

func (c *Caller) call(ctx context.Context, path string) {
	began := time.Now()
	reply, err := Fetch(ctx, lab.RouterURL(path))
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if err == nil && reply.Status == http.StatusOK {
		c.answers = append(c.answers, Answer{began, reply.Header.Get(echo.PodHeader), reply.Body})
	} else if ctx.Err() == nil {
		c.failures = append(c.failures, fmt.Sprintf("%s HTTP %d %q: %v", began.Format("15:04:05.000"), reply.Status, reply.Body, err))
	}
}

// latest is the newest answer that matches, or the zero value.
func (c *Caller) latest(matches func(Answer) bool) Answer {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, answer := range slices.Backward(c.answers) {
		if matches(answer) {
			return answer
		}
	}
	return Answer{}
}

// LastCallTo is when the newest call that the pod answered began.
func (c *Caller) LastCallTo(pod string) time.Time {
	return c.latest(func(a Answer) bool { return a.Pod == pod }).Began
}

// Pod is the one that gave the newest answer.
func (c *Caller) Pod() string { return c.latest(func(Answer) bool { return true }).Pod }

// WaitFor waits for an answer that matches.
func (c *Caller) WaitFor(t *testing.T, what string, matches func(Answer) bool) {
	t.Helper()
	lab.Eventually(t, what, func() error {
		if c.latest(matches).Began.IsZero() {
			return errors.Join(fmt.Errorf("the newest answer is from pod %q", c.Pod()), c.failed())
		}
		return nil
	})
}

// WaitForCallAfter waits for the answer to a call that began after the moment.
func (c *Caller) WaitForCallAfter(t *testing.T, moment time.Time) {
	t.Helper()
	c.WaitFor(t, "an answer to a call after "+moment.Format(time.TimeOnly), func(a Answer) bool { return a.Began.After(moment) })
}

func (c *Caller) failed() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.failures) > 0 {
		return fmt.Errorf("%d calls failed, the last with: %s", len(c.failures), c.failures[len(c.failures)-1])
	}
	return nil
}

// AssertNoFailure covers all calls so far.
func (c *Caller) AssertNoFailure(t *testing.T) {
	t.Helper()
	assert.NoError(t, c.failed())
}

// WaitCalled waits until a function has recorded a call, and returns all that it has recorded.
func WaitCalled(t *testing.T, ns *lab.Namespace, function, uri string) (calls []echo.Request) {
	t.Helper()
	lab.Eventually(t, "the function to be called at "+uri, func() error {
		if calls = ns.Calls(function); !slices.ContainsFunc(calls, func(call echo.Request) bool { return call.URI == uri }) {
			return fmt.Errorf("it has had %d other calls", len(calls))
		}
		return nil
	})
	return calls
}
