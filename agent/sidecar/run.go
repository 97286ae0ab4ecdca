package sidecar

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/queue"
)

// Run runs until ctx ends or a task fails. It then stops in an order that lets the next pod start safely: the
// role drains, the workers and shards stop, and only then is the Lease released.
func (s *Sidecar) Run(ctx context.Context, role Role) error {
	base, endBase := context.WithCancel(context.WithoutCancel(ctx))
	defer endBase()
	background, base := errgroup.WithContext(base)
	for _, task := range s.Tasks.tasks {
		background.Go(func() error { return task(base) })
	}
	background.Go(func() error {
		if s.Tasks.awaitActive(base) {
			s.Reporter.StartBroadcasters()
			s.namespaceWatch.Run(base)
		}
		return nil
	})
	stopLease := start(base, s.Lease.Run)
	stopShards := func() {}
	if s.shards != nil {
		stopShards = start(base, s.shards.Run)
	}
	stopWorkers := start(base, func(ctx context.Context) { s.reconcile(ctx, role.Reconcile) })

	select {
	case <-ctx.Done():
	case <-base.Done():
	}
	if role.Drain != nil {
		role.Drain(base)
	}
	stopWorkers()
	stopShards()
	stopLease()
	endBase()
	return background.Wait()
}

// start runs work in the background. The returned function cancels it and waits for it to finish.
func start(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}

func (s *Sidecar) reconcile(ctx context.Context, handle queue.Handler) {
	s.Tasks.awaitActive(ctx)
	began := time.Now()
	if s.namespaceWatch.AwaitSync(ctx) && mirror.AwaitSync(ctx, s.Tasks.mirrors...) {
		s.Tasks.synced.Store(true)
		s.Tasks.changed.Broadcast()
		slog.Info("caches are synced", "took", time.Since(began).String())
	}
	s.Queue.Run(ctx, s.Live.Get().Workers, func(ctx context.Context, item queue.Item) error {
		if namespace, phase := s.Namespaces.Get(item.Name); phase == lifecycle.Leaving {
			if ends := s.Namespaces.GraceEnds(namespace); !ends.IsZero() {
				s.Queue.AddAfter(item.Name, time.Until(ends))
			}
		}
		return handle(ctx, item)
	})
}
