package sidecar

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"nswatcher/internal/mirror"
	"nswatcher/queue"
)

type itemKey struct{}

// Turn returns the queue item of the current Reconcile call: when the namespace was queued, and how often it has failed.
func Turn(ctx context.Context) queue.Item {
	item, _ := ctx.Value(itemKey{}).(queue.Item)
	return item
}

// Run runs until ctx ends or a task fails. It then stops in an order that lets the next pod start safely: the
// role drains, the workers and shards stop, and only then is the Lease released.
func (s *Sidecar) Run(ctx context.Context, role Role) error {
	base, endBase := context.WithCancel(context.WithoutCancel(ctx))
	defer endBase()
	background, base := errgroup.WithContext(base)
	for _, task := range s.tasks {
		background.Go(func() error { return task(base) })
	}
	for _, m := range s.mirrors {
		background.Go(func() error { m.Run(base); return nil })
	}
	background.Go(func() error {
		if s.awaitWake(base) {
			s.Reporter.OpenLanes()
			s.allNamespaces.Run(base)
		}
		return nil
	})

	stopLease := start(base, s.Lease.Run)
	stopShards := func() {}
	if s.Shards != nil {
		stopShards = start(base, s.Shards.Run)
	}
	stopWorkers := start(base, func(ctx context.Context) { s.reconcile(ctx, role) })

	select {
	case <-ctx.Done():
	case <-base.Done():
	}
	if drainer, ok := role.(Drainer); ok {
		drainer.Drain(base)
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

// AwaitSync returns false if ctx ends before all mirrors are synced.
func AwaitSync(ctx context.Context, mirrors ...mirror.Source) bool {
	return mirror.AwaitSync(ctx, mirrors...)
}

func (s *Sidecar) reconcile(ctx context.Context, role Role) {
	s.awaitWake(ctx)
	began := time.Now()
	if AwaitSync(ctx, s.allNamespaces) && AwaitSync(ctx, s.mirrors...) {
		s.synced.Store(true)
		if s.Room != nil {
			s.Lease.RenewSoon()
		}
		slog.Info("caches are synced", "took", time.Since(began).String())
	}
	s.Queue.Run(ctx, s.Live.Get().Workers, func(ctx context.Context, item queue.Item) error {
		if namespace, phase := s.Namespaces.Get(item.Name); phase == Leaving {
			if ends := s.Namespaces.GraceEnds(namespace); !ends.IsZero() {
				s.Queue.AddAfter(item.Name, time.Until(ends))
			}
		}
		return role.Reconcile(context.WithValue(ctx, itemKey{}, item), item.Name)
	})
}

func (s *Sidecar) serveOn(listener net.Listener, handler http.Handler) {
	s.Go(func(ctx context.Context) error {
		server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}
