package queue

import (
	"context"
	"time"
)

// Job is a Queue for work that is not divided by name.
type Job struct{ queue *Queue }

// NewJob creates a Job with a name for the logs and metrics.
func NewJob(name string) Job { return Job{New(name)} }

// Wake has the work done again.
func (j Job) Wake() { j.queue.Add(j.queue.name) }

// WakeAfter is Wake after a delay. Of several delays, the one that ends first counts.
func (j Job) WakeAfter(delay time.Duration) { j.queue.AddAfter(j.queue.name, delay) }

// Run does the work at once, after each Wake or failure, and at least once in each period, until ctx ends.
func (j Job) Run(ctx context.Context, period time.Duration, work func(context.Context) error) {
	j.Wake()
	j.queue.Run(ctx, 1, func(ctx context.Context, _ Item) error {
		defer j.WakeAfter(period)
		return work(ctx)
	})
}
