package injector

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"nswatcher/internal/settings"
)

// Duty is work that one replica does for the whole cluster, until ctx ends. One that fails is
// started again, and never takes the webhook down.
type Duty = func(ctx context.Context, config *rest.Config, namespace string, s settings.Settings) error

// lead runs the duties whenever this replica holds the injector's Lease.
func (i *injector) lead(ctx context.Context, duties []Duty) error {
	for ctx.Err() == nil {
		elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta:  metav1.ObjectMeta{Namespace: i.namespace, Name: name},
				Client:     i.client.CoordinationV1(),
				LockConfig: resourcelock.ResourceLockConfig{Identity: i.pod},
			},
			LeaseDuration:   15 * time.Second,
			RenewDeadline:   10 * time.Second,
			RetryPeriod:     2 * time.Second,
			ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) { i.perform(ctx, duties) },
				OnStoppedLeading: func() {},
			},
		})
		if err != nil {
			return err
		}
		elector.Run(ctx)
	}
	return nil
}

func (i *injector) perform(ctx context.Context, duties []Duty) {
	var running sync.WaitGroup
	for _, duty := range duties {
		running.Go(func() {
			newLoop().run(ctx, time.Minute, func(ctx context.Context) error {
				return duty(ctx, i.connection, i.namespace, i.config.Settings)
			})
		})
	}
	running.Wait()
}
