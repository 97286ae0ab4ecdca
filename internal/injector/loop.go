package injector

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nswatcher/internal/mirror"
)

// loop runs one level-triggered job: at startup, after a change, after a failure, and periodically.
type loop struct {
	wake chan struct{}
}

func newLoop() loop { return loop{wake: make(chan struct{}, 1)} }

// wakeOn runs a mirror until ctx ends, and wakes the loop at each change.
func wakeOn[T mirror.Object](ctx context.Context, l loop, m *mirror.Mirror[T]) {
	m.OnChange(func(_, _ T) {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	})
	go m.Run(ctx)
}

func (l loop) run(ctx context.Context, period time.Duration, job func(context.Context) error) {
	retry := backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
	for ctx.Err() == nil {
		wait := period
		if err := job(ctx); err == nil {
			retry.Reset()
		} else {
			wait = retry.NextBackOff()
			// A conflict means that another replica got there first.
			if ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
				slog.Warn("trying again", "error", err, "after", wait)
			}
		}
		select {
		case <-ctx.Done():
		case <-l.wake:
		case <-time.After(wait):
		}
	}
}
