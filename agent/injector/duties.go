package injector

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"nswatcher/agent/lease"
	"nswatcher/internal/heartbeat"
	"nswatcher/internal/settings"
	"nswatcher/internal/version"
)

// Duty is work that one replica does for the whole cluster, until ctx ends. One that fails is
// started again, and never takes the webhook down. So is each when the settings change.
type Duty = func(ctx context.Context, config *rest.Config, namespace string, s settings.Settings) error

// lead runs the duties whenever this replica holds the injector's Lease.
func (i *injector) lead(ctx context.Context, duties []Duty) {
	// Only the Lease's own goroutine, which is this one, calls Changed.
	stop := func() {}
	var candidate *lease.Lease
	candidate = lease.New(lease.Options{
		Client: i.client, Namespace: i.namespace, Name: name, Pod: i.pod,
		Beat: func() heartbeat.Beat { return heartbeat.Beat{PodUID: i.podUID, Version: version.Version} },
		Changed: func() {
			stop()
			if candidate.Held() {
				stop = i.perform(ctx, duties)
			}
		},
	})
	candidate.Run(ctx)
}

// perform starts the duties, and returns a function that ends them.
func (i *injector) perform(ctx context.Context, duties []Duty) func() {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, duty := range duties {
		running.Go(func() {
			settings.While(ctx, i.live, func(s settings.Settings) settings.Settings { return s }, func(ctx context.Context, s settings.Settings) {
				newLoop().run(ctx, time.Minute, func(ctx context.Context) error { return duty(ctx, i.connection, i.namespace, s) })
			})
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}
