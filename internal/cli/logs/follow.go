package logs

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

const (
	pollInterval = 2 * time.Second
	// mergeWindow is how long new lines are gathered, so that those of different pods come out in order.
	mergeWindow = 250 * time.Millisecond
)

// follower keeps one stream open for each pod.
type follower struct {
	*reader
	lines    chan line
	failures chan error
	tasks    sync.WaitGroup
}

// followAll prints new lines until ctx ends. It retries after every error except Forbidden.
func (r *reader) followAll(ctx context.Context, sources map[types.UID]*source) error {
	f := &follower{reader: r, lines: make(chan line), failures: make(chan error)}
	defer f.tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.tasks.Go(func() { f.followPods(ctx, sources) })

	window := time.NewTicker(mergeWindow)
	defer window.Stop()
	var gathered []line
	reported := map[string]bool{}
	for {
		select {
		case l := <-f.lines:
			gathered = append(gathered, l)
		case <-window.C:
			if err := r.print(latest(gathered, -1)); err != nil {
				return err
			}
			gathered = nil
		case err := <-f.failures:
			if apierrors.IsForbidden(err) {
				return err
			}
			if !reported[err.Error()] && ctx.Err() == nil {
				reported[err.Error()] = true
				r.notice("Trying again after an error in " + err.Error())
			}
		case <-ctx.Done():
			return r.print(latest(gathered, -1))
		}
	}
}

// followPods starts a stream for each pod that appears. It polls, so that the user needs no permission to watch.
func (f *follower) followPods(ctx context.Context, sources map[types.UID]*source) {
	gone := map[types.UID]chan struct{}{}
	for {
		for uid, s := range sources {
			if gone[uid] == nil {
				signal := make(chan struct{})
				gone[uid] = signal
				f.tasks.Go(func() { f.followPod(ctx, s, signal) })
			}
		}
		for uid, signal := range gone {
			if sources[uid] == nil {
				close(signal)
				delete(gone, uid)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(f.interval):
		}
		if found, err := f.findSources(ctx); err == nil {
			sources = found
		} else {
			send(ctx, f.failures, err)
		}
	}
}

// followPod reopens the log whenever it ends, such as when the container restarts. If the pod is deleted, it still reads the
// open stream to its end.
func (f *follower) followPod(ctx context.Context, s *source, gone <-chan struct{}) {
	for {
		err := f.read(ctx, s, true, func(l line) { send(ctx, f.lines, l) })
		// The kubelet returns BadRequest while a container is restarting or being removed.
		if err != nil && !apierrors.IsBadRequest(err) {
			send(ctx, f.failures, err)
		}
		if s.ended {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-gone:
			return
		case <-time.After(f.interval):
		}
	}
}

func send[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}
