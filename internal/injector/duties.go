package injector

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/lease"
	"nswatcher/internal/settings"
	"nswatcher/internal/version"
)

// Duty is a cluster-wide task that the leading replica runs until ctx ends. It is restarted when it
// fails and when the settings change. A failure never stops the webhook.
type Duty = func(ctx context.Context, config *rest.Config, namespace string, s settings.Settings) error

// lead runs the duties whenever this replica holds the injector's Lease.
func (i *injector) lead(ctx context.Context, duties []Duty) {
	// stop needs no lock, because candidate.Run calls Changed on this goroutine.
	stop := func() {}
	var candidate *lease.Lease
	candidate = lease.New(lease.Options{
		Client: i.client, Namespace: i.namespace, Name: name, Pod: i.pod,
		Beat: func() heartbeat.Beat { return heartbeat.Beat{PodUID: i.podUID, Version: version.Version} },
		Changed: func() {
			stop()
			if candidate.Held() {
				stop = i.startDuties(ctx, duties)
			}
		},
	})
	candidate.Run(ctx)
}

// startDuties returns a function that stops the duties and waits for them.
func (i *injector) startDuties(ctx context.Context, duties []Duty) func() {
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
