package status

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/cli/health"
	"nswatcher/internal/mirror"
)

// detailsInterval is how often a watch refreshes the triggers, functions and shards. Changes to conditions appear at once.
func detailsInterval(only []string) time.Duration {
	if len(only) == 0 {
		return 15 * time.Second // It lists every Package and function pod in the cluster.
	}
	return 3 * time.Second
}

// watch prints each row, and again whenever it changes, until ctx ends.
func (c *cluster) watch(ctx context.Context, only []string, out *printer) error {
	// List once first, because the informer would retry a Forbidden error forever.
	if _, err := c.listNamespaces(ctx); apierrors.IsForbidden(err) && len(only) > 0 {
		return c.poll(ctx, only, out)
	} else if err != nil {
		return err
	}

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	changed := make(chan struct{}, 1)
	namespaces := mirror.New(mirror.Select(c.client.CoreV1().RESTClient(), "namespaces", "", "", ""), &corev1.Namespace{}, nil)
	namespaces.OnChange(func(_, _ *corev1.Namespace) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	tasks.Go(func() { namespaces.Run(ctx) })
	more := c.details(ctx, only)
	if !cache.WaitForCacheSync(ctx.Done(), namespaces.HasSynced) {
		return nil
	}
	fresh := make(chan details)
	tasks.Go(func() { c.pollDetails(ctx, only, fresh) })

	shown := history{}
	for {
		if !more.callsSince.IsZero() {
			c.notice("CALLS and ERRORS start again with each router pod. The newest started at " + more.callsSince.UTC().Format(time.RFC3339) + ".")
		}
		if err := out.stream(shown.changes(c.rows(namespaces.All(), only, more), out.now())); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case more = <-fresh:
		case <-changed:
		}
	}
}

// poll replaces the watch for a developer, who may not watch Namespaces.
func (c *cluster) poll(ctx context.Context, only []string, out *printer) error {
	shown := history{}
	for {
		namespaces, err := c.namespaces(ctx, only)
		if err == nil {
			more := c.details(ctx, only)
			if ctx.Err() == nil {
				err = out.stream(shown.changes(c.rows(namespaces, only, more), out.now()))
			}
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(detailsInterval(only)):
		}
	}
}

func (c *cluster) pollDetails(ctx context.Context, only []string, fresh chan<- details) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(detailsInterval(only)):
		}
		more := c.details(ctx, only)
		if ctx.Err() != nil {
			return
		}
		select {
		case <-ctx.Done():
		case fresh <- more:
		}
	}
}

// withoutUsage clears the counters that change constantly, so that a watch prints only changes of state.
func (r row) withoutUsage() row {
	r.Calls, r.CallsSince, r.MemoryBytes, r.Shards = nil, metav1.Time{}, nil, slices.Clone(r.Shards)
	r.Functions = slices.DeleteFunc(slices.Clone(r.Functions), func(f health.Function) bool { return !f.IsStopped() })
	for i, f := range r.Functions {
		r.Functions[i] = health.Function{Name: f.Name, LastFailure: &health.Failure{Reason: f.LastFailure.Reason}}
	}
	for i := range r.Shards {
		r.Shards[i].MemoryBytes = 0
	}
	return r
}

// history holds the rows last shown, by name.
type history map[string]row

// changes returns the rows that differ from those last shown, and a final row for each namespace that is no longer listed.
func (h history) changes(rows []row, now time.Time) []row {
	var changes []row
	left := maps.Clone(h)
	for _, r := range rows {
		delete(left, r.Name)
		if !reflect.DeepEqual(h[r.Name].withoutUsage(), r.withoutUsage()) {
			h[r.Name], changes = r, append(changes, r)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		delete(h, name)
		changes = append(changes, row{
			Name: name, Ready: corev1.ConditionFalse, Reason: "Gone", Message: "The namespace is offboarded or deleted.",
			Since: metav1.NewTime(now), ManagedSince: left[name].ManagedSince, Triggers: new(0), Shards: []shardRow{}, Functions: []health.Function{},
			MemoryBytes: new(int64), RefusedTriggers: &condition.Refusals{First: []condition.Refusal{}},
		})
	}
	return changes
}
