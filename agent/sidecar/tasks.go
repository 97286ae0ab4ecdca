package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"nswatcher/internal/mirror"
	"nswatcher/internal/notify"
)

// Tasks collects what a sidecar runs besides its role's Reconcile. They are registered before Run.
type Tasks struct {
	mirrors []mirror.Source
	tasks   []func(context.Context) error

	synced, dormant atomic.Bool
	changed         notify.Signal
}

// Go registers a task that starts without waiting for the API server. An error from the task stops the sidecar.
func (t *Tasks) Go(task func(ctx context.Context) error) { t.tasks = append(t.tasks, task) }

// Watch registers caches. Reconcile is not called until they are synced.
func (t *Tasks) Watch(mirrors ...mirror.Source) {
	t.mirrors = append(t.mirrors, mirrors...)
	t.WatchInBackground(mirrors...)
}

// WatchInBackground registers caches that Reconcile does not wait for.
func (t *Tasks) WatchInBackground(mirrors ...mirror.Source) {
	for _, source := range mirrors {
		t.Go(func(ctx context.Context) error { source.Run(ctx); return nil })
	}
}

// Synced reports whether the Namespace cache, and those given to Watch, have had their first list.
func (t *Tasks) Synced() bool { return t.synced.Load() }

// AwaitSynced returns false if ctx ends first.
func (t *Tasks) AwaitSynced(ctx context.Context) bool { return t.changed.Await(ctx, t.Synced) }

// Serve binds the address at once, and returns it with its port. It serves from the start of Run until after the shards have stopped.
func (t *Tasks) Serve(network, address string, handler http.Handler) (bound string, _ error) {
	listener, err := net.Listen(network, address) //nolint:noctx // Binding does not block.
	if err != nil {
		return "", fmt.Errorf("listening on %s: %w", address, err)
	}
	t.Go(func(ctx context.Context) error {
		server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return listener.Addr().String(), nil
}

// ServePort is Serve on a port of the pod's address.
func (t *Tasks) ServePort(port int, handler http.Handler) error {
	_, err := t.Serve("tcp", ":"+strconv.Itoa(port), handler)
	return err
}
