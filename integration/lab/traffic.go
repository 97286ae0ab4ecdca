package lab

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Traffic is steady calls in the background.
type Traffic struct {
	path, body string
	stop       context.CancelFunc
	running    sync.WaitGroup

	mutex sync.Mutex
	calls []Call
}

// Call is one call that has ended.
type Call struct {
	Start, End time.Time
	// Status is 0 if there was no answer.
	Status int
	// Err is nil if the answer was the expected one.
	Err error
}

// Tally is how the calls went.
type Tally struct {
	Calls    int
	Failures []string
	// Wrong lists the failures that were not an honest error: a 404, or a 200 with another body.
	Wrong []string
	// Slowest is the longest that one call took.
	Slowest time.Duration
	// LongestOutage is the longest time between two good answers.
	LongestOutage time.Duration
}

// Steady calls a path, pausing 50 ms after each call, until Stop or the test's end.
// A reply other than 200 and the body ("" for any) is a failure.
func Steady(t testing.TB, path, body string) *Traffic {
	return startTraffic(t, path, body, 50*time.Millisecond, (*Traffic).call)
}

// Concurrent is Steady with a new call in each interval, whether or not the earlier ones have ended.
func Concurrent(t testing.TB, path, body string, interval time.Duration) *Traffic {
	return startTraffic(t, path, body, interval, func(s *Traffic) { s.running.Go(s.call) })
}

func startTraffic(t testing.TB, path, body string, pause time.Duration, next func(*Traffic)) *Traffic {
	ctx, stop := context.WithCancel(t.Context())
	traffic := &Traffic{path: path, body: body, stop: stop}
	traffic.running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			next(traffic)
		}
	})
	t.Cleanup(func() { traffic.Stop() })
	return traffic
}

func (s *Traffic) call() {
	call := Call{Start: time.Now()}
	response, err := Fetch(RouterURL(s.path))
	if err == nil {
		err = response.differs(s.path, http.StatusOK, s.body)
	}
	call.End, call.Status, call.Err = time.Now(), response.Status, err
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.calls = append(s.calls, call)
}

// Calls lists the calls so far, in the order in which they ended.
func (s *Traffic) Calls() []Call {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.calls)
}

// Stop lets the last calls finish, and returns the tally.
func (s *Traffic) Stop() Tally {
	s.stop()
	s.running.Wait()
	return TallyOf(s.Calls())
}

// TallyOf sums calls up.
func TallyOf(calls []Call) Tally {
	tally := Tally{Calls: len(calls)}
	var lastGood time.Time
	for _, call := range calls {
		if call.Err == nil {
			tally.LongestOutage, lastGood = max(tally.LongestOutage, call.End.Sub(cmp.Or(lastGood, call.End))), call.End
		} else {
			failure := fmt.Sprint(call.Start.Format("15:04:05.000 "), call.Err)
			if tally.Failures = append(tally.Failures, failure); call.Status == http.StatusOK || call.Status == http.StatusNotFound {
				tally.Wrong = append(tally.Wrong, failure)
			}
		}
		tally.Slowest = max(tally.Slowest, call.End.Sub(call.Start))
	}
	return tally
}

// RequireNoFailure stops the traffic, and requires that there were calls and that none failed.
func (s *Traffic) RequireNoFailure(t testing.TB) {
	t.Helper()
	tally := s.Stop()
	require.NotZero(t, tally.Calls, "no call was made")
	require.Empty(t, tally.Failures, "%d of %d calls failed", len(tally.Failures), tally.Calls)
}
