// Package feed serves a router shard's watches of HTTPTriggers and Functions. Package router installs a Feed as a rule in
// the API filter, the proxy between a shard and the API server. The objects come from the sidecar's route table and cache,
// so the shard never sees a refused trigger, and the bridge knows exactly when the shard serves a new one.
package feed

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"nswatcher/internal/fission"
	"nswatcher/routerbridge"
)

const (
	shortestProbePause, longestProbePause = 3 * time.Millisecond, 250 * time.Millisecond
	// firstShuffle is well past the 20 ms that Fission waits before it rebuilds its routes.
	firstShuffle = 100 * time.Millisecond
	// ingressRecheck is the delay before a trigger with an Ingress is sent again. By then, a shard that has just lost
	// the Ingress name to that trigger has deleted its own Ingress.
	ingressRecheck  = 3 * time.Second
	recheckedSuffix = "-again"
)

// ErrEnded says that the shard's process is gone.
var ErrEnded = errors.New("the shard has stopped")

// Function keeps all its fields, because the router passes it on to the executor.
type Function = fission.WholeFunction

// Functions is the API kind of Function.
var Functions = fission.Kind[json.RawMessage](fission.Functions)

// Options ties a feed to one process.
type Options struct {
	Namespace string
	// Address is where the process listens.
	Address string
	Table   *routerbridge.Table
	// Functions lists a namespace's Functions. It must be at least as up to date as Table.
	Functions func(namespace string) []*Function
}

// Feed keeps one process of a router shard up to date, a batch at a time.
type Feed struct {
	options   Options
	triggers  *stream[fission.HTTPTriggerSpec]
	functions *stream[json.RawMessage]
	wake      chan struct{}
	progress  atomic.Pointer[progress]
	ended     chan struct{}

	// Only Run uses the fields below.
	snapshot         routerbridge.Snapshot
	marker           marker
	functionVersions map[string]string
	// rechecked has each trigger with an Ingress, and is true once it has been sent a second time.
	rechecked map[string]bool
}

type progress struct {
	loaded routerbridge.Revision
	// superseded is closed when the next batch has been loaded.
	superseded chan struct{}
}

// New makes a feed. The caller must start Run.
func New(options Options) *Feed {
	f := &Feed{
		options: options, triggers: newStream(fission.HTTPTriggers), functions: newStream(Functions),
		wake: make(chan struct{}, 1), ended: make(chan struct{}), marker: marker{namespace: options.Namespace},
	}
	f.progress.Store(&progress{superseded: make(chan struct{})})
	return f
}

// Rule serves reads of the namespace's triggers and functions, and passes other requests to next.
func (f *Feed) Rule(next http.Handler) http.Handler {
	base := "/apis/" + fission.GroupVersion.String() + "/namespaces/" + f.options.Namespace + "/"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch resource := strings.TrimPrefix(r.URL.Path, base); {
		case r.Method == http.MethodGet && resource == fission.HTTPTriggers.Resource:
			f.triggers.ServeHTTP(w, r)
		case r.Method == http.MethodGet && resource == Functions.Resource:
			f.functions.ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// Notify says that the namespace's snapshot has changed.
func (f *Feed) Notify() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// HasLoaded reports whether the process serves all that the table had at a revision.
func (f *Feed) HasLoaded(revision routerbridge.Revision) bool {
	return f.progress.Load().loaded >= revision
}

// Await waits until HasLoaded.
func (f *Feed) Await(ctx context.Context, revision routerbridge.Revision) error {
	for {
		now := f.progress.Load()
		if now.loaded >= revision {
			return nil
		}
		select {
		case <-now.superseded:
		case <-f.ended:
			return ErrEnded
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// AwaitReady waits for the first batch to be loaded.
func (f *Feed) AwaitReady(ctx context.Context) error { return f.Await(ctx, 1) }

// Run feeds the process until ctx ends. It sends no batch before the last is loaded, because Fission
// puts off rebuilding its routes for as long as changes keep coming.
func (f *Feed) Run(ctx context.Context) {
	defer close(f.ended)
	var recheck <-chan time.Time
	for {
		// Without a snapshot the shard is about to be stopped. Send nothing, or it would see its triggers as deleted.
		if snapshot, ok := f.options.Table.Snapshot(f.options.Namespace); ok {
			f.send(snapshot)
			if !f.awaitMarker(ctx) {
				return
			}
			close(f.progress.Swap(&progress{loaded: snapshot.Revision, superseded: make(chan struct{})}).superseded)
			if recheck == nil && slices.Contains(slices.Collect(maps.Values(f.rechecked)), false) {
				recheck = time.After(ingressRecheck)
			}
		}
		select {
		case <-f.wake:
		case <-recheck:
			recheck = nil
			for name := range f.rechecked {
				f.rechecked[name] = true
			}
		case <-ctx.Done():
			return
		}
	}
}

func (f *Feed) send(snapshot routerbridge.Snapshot) {
	f.snapshot = snapshot
	f.marker.batch++
	f.marker.copies = copiesFor(snapshot.CatchAlls)

	functions, versions := f.options.Functions(f.options.Namespace), map[string]string{}
	for _, function := range functions {
		versions[function.Name] = function.ResourceVersion
	}
	if f.functionVersions == nil || !maps.Equal(versions, f.functionVersions) {
		f.functionVersions, f.marker.functionBatch = versions, f.marker.batch
		f.functions.publish(append(functions, f.marker.function()))
	}
	f.sendTriggers()
}

// sendTriggers shows a rechecked trigger as changed, which makes Fission create its Ingress if that is missing.
func (f *Feed) sendTriggers() {
	triggers, rechecked := slices.Clone(f.snapshot.Triggers), map[string]bool{}
	for i, trigger := range triggers {
		if trigger.Spec.CreateIngress {
			rechecked[trigger.Name] = f.rechecked[trigger.Name]
		}
		if rechecked[trigger.Name] {
			again := *trigger
			again.ResourceVersion += recheckedSuffix
			triggers[i] = &again
		}
	}
	f.rechecked = rechecked
	f.triggers.publish(append(triggers, f.marker.triggers()...))
}

// awaitMarker returns false if ctx ends first.
func (f *Feed) awaitMarker(ctx context.Context) bool {
	began, shuffleAt := time.Now(), firstShuffle
	for {
		waited := time.Since(began)
		select {
		case <-time.After(min(max(waited/25, shortestProbePause), longestProbePause)):
		case <-ctx.Done():
			return false
		}
		if f.marker.isLoaded(ctx, f.options.Address) {
			return true
		}
		if f.snapshot.CatchAlls > 0 && waited > shuffleAt {
			shuffleAt = waited + min(max(waited/4, firstShuffle), time.Second)
			f.marker.shuffle++
			f.sendTriggers()
		}
	}
}
