package smoke

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cenkalti/backoff/v4"
)

type step struct {
	title string
	// run returns a line of detail for the report.
	run func(context.Context) (string, error)
}

// runSteps stops at the first failure, because each step depends on the previous one. Steps that did not run count as failed.
func runSteps(ctx context.Context, out io.Writer, timeout time.Duration, steps []step) error {
	var failure error
	passed := 0
	for i, s := range steps {
		label := fmt.Sprintf("[%d/%d] %-58s", i+1, len(steps), s.title)
		if failure != nil {
			_, _ = fmt.Fprintf(out, "%s not run\n", label)
			continue
		}
		start := time.Now()
		stepCtx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %s", timeout))
		seen, err := s.run(stepCtx)
		cancel()
		verdict := "PASS"
		if err != nil {
			verdict, seen, failure = "FAIL", err.Error(), fmt.Errorf("step %d of %d failed", i+1, len(steps))
		} else {
			passed++
		}
		_, _ = fmt.Fprintf(out, "%s %s %7.3f s\n", label, verdict, time.Since(start).Seconds())
		if seen != "" {
			_, _ = fmt.Fprintln(out, seen)
		}
	}
	_, _ = fmt.Fprintf(out, "PASS=%d FAIL=%d\n", passed, len(steps)-passed)
	return failure
}

// retry calls attempt until it succeeds or returns a backoff.Permanent error. On timeout, the error includes the last failure.
func retry(ctx context.Context, attempt func() error) error {
	var lastErr error
	pace := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(10*time.Millisecond), backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(0))
	err := backoff.RetryNotify(attempt, backoff.WithContext(pace, ctx), func(err error, _ time.Duration) { lastErr = err })
	if err != nil && ctx.Err() != nil {
		return errors.Join(context.Cause(ctx), lastErr)
	}
	return err
}
