package timer

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/time/rate"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/notify"
	"nswatcher/internal/proxy/delivery"
)

// storeTimeout limits one write, and all attempts to read.
const storeTimeout = 10 * time.Second

// journal writes one term's records in order, in the background, so that ticks go on while the API server is down.
type journal struct {
	store           store
	term            heartbeat.Term
	wanted, written atomic.Pointer[record]
	changed         notify.Signal
}

// inherit returns the predecessor's record. Without one, it takes all past ticks as sent.
func (j *journal) inherit(ctx context.Context) record {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	found, err := backoff.RetryWithData(func() (record, error) { return j.store.load(ctx) }, backoff.WithContext(delivery.Pauses(), ctx))
	if err != nil {
		slog.WarnContext(ctx, "cannot read the record of ticks, so none that was missed is made up for", "error", err)
	}
	if !found.leadsUpTo(j.term) {
		return record{Through: time.Now().Unix()}
	}
	return found
}

// put waits until the record is stored, or its patience ends.
func (j *journal) put(r record, patience time.Duration) {
	r.Term = j.term.String()
	j.wanted.Store(&r)
	j.changed.Broadcast()
	j.changed.AwaitFor(context.Background(), patience, j.isCurrent)
}

func (j *journal) isCurrent() bool { return j.wanted.Load() == j.written.Load() }

func (j *journal) run(ctx context.Context) {
	logFailure := rate.Sometimes{Interval: time.Minute}
	for ctx.Err() == nil && j.changed.Await(ctx, func() bool { return !j.isCurrent() }) {
		// It fails only when ctx ends.
		_ = backoff.RetryNotify(func() error { return j.write(ctx) }, backoff.WithContext(delivery.Pauses(), ctx), func(err error, _ time.Duration) {
			logFailure.Do(func() {
				slog.WarnContext(ctx, "cannot record which ticks were sent, and will keep trying", "error", err)
			})
		})
	}
}

func (j *journal) write(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	latest := j.wanted.Load()
	if err := j.store.save(ctx, j.term, *latest); err != nil {
		return err
	}
	j.written.Store(latest)
	j.changed.Broadcast()
	return nil
}
