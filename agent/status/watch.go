package status

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"nswatcher/internal/mirror"
)

// detailsInterval is how stale the triggers and the shards may be in a watch. Conditions show at once.
const detailsInterval = 3 * time.Second

// watch prints each row, and again whenever it changes, until ctx ends.
func (c *cluster) watch(ctx context.Context, only []string, out *printer) error {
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
	more := c.details(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), namespaces.HasSynced) {
		return nil
	}
	fresh := make(chan details)
	tasks.Go(func() { c.pollDetails(ctx, fresh) })

	shown := history{}
	for {
		if err := out.stream(shown.news(c.rows(namespaces.All(), only, more), out.now())); err != nil {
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

func (c *cluster) pollDetails(ctx context.Context, fresh chan<- details) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(detailsInterval):
		}
		more := c.details(ctx)
		if ctx.Err() != nil {
			return
		}
		select {
		case <-ctx.Done():
		case fresh <- more:
		}
	}
}

// history holds the rows last shown, by name.
type history map[string]row

// news returns the rows that differ from those shown, and a last one for each namespace that has left.
func (h history) news(rows []row, now time.Time) []row {
	var news []row
	left := maps.Clone(h)
	for _, r := range rows {
		delete(left, r.Name)
		if !reflect.DeepEqual(h[r.Name], r) {
			h[r.Name], news = r, append(news, r)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		delete(h, name)
		news = append(news, row{
			Name: name, Ready: corev1.ConditionFalse, Reason: "Gone", Message: "The namespace is offboarded or deleted.",
			Since: metav1.NewTime(now), Triggers: new(0), Shards: []shardRow{},
		})
	}
	return news
}
