// Package pruner is the sidecar's role in the storage service's pod. It deletes the archives that no Package in
// the cluster refers to, through the storage service's HTTP API. It replaces Fission's own pruner, which deletes
// the archives of every namespace that is not on its list. Guard isolates the tenants' archives from each other.
package pruner

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/sets"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

var roundsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "nswatcher_pruner_rounds_total",
	Help: "Pruning rounds. One that cannot list all archives and all Packages deletes nothing.",
}, []string{"result"})

type role struct{}

// Reconcile has nothing to do: archives belong to no namespace.
func (role) Reconcile(context.Context, string) error { return nil }

// New makes the role, which idles if pruning is off.
func New(s *sidecar.Sidecar) (sidecar.Role, error) {
	s.StartDormant()
	storage, err := newStorageService(storageAddress(s.Host.Command), s.Host.Getenv("FISSION_INTERNAL_AUTH_SECRET"))
	if err != nil {
		return nil, err
	}
	s.Go(func(ctx context.Context) error {
		settings.While(ctx, s.Live, func(now settings.Settings) settings.Pruner { return now.Pruner }, func(ctx context.Context, chosen settings.Pruner) {
			if err := prune(ctx, s, storage, chosen); err != nil {
				slog.Error("archives are not pruned", "error", err)
			}
		})
		return nil
	})
	return role{}, nil
}

// prune runs pruning rounds until ctx ends.
func prune(ctx context.Context, s *sidecar.Sidecar, storage store, chosen settings.Pruner) error {
	interval, enabled := schedule(chosen, s.Host.Getenv)
	if !enabled {
		slog.Info("archives are not pruned: set pruner.enabled=true in nswatcher's Helm values to have them pruned")
		return nil
	}
	client, err := packages.Client(s.Config)
	if err != nil {
		return err
	}
	changes, err := packages.Mirror(s.Config)
	if err != nil {
		return err
	}
	sweeper := &sweeper{
		store:      storage,
		layout:     layoutOf(s.Host),
		references: func(ctx context.Context) (sets.Set[archiveName], error) { return listReferences(ctx, client) },
		isLeader:   func() bool { return s.HasReadSettings() && changes.HasSynced() && s.Lease.Held() },
		grace:      chosen.GracePeriod.Duration,
		now:        time.Now,
	}
	changes.OnChange(func(before, after *fission.Object[packageSpec]) {
		for _, state := range []*fission.Object[packageSpec]{before, after} {
			if state != nil {
				sweeper.markReferenced(state.Spec)
			}
		}
	})
	go changes.Run(ctx)
	slog.Info("pruning archives", "interval", interval.String(), "gracePeriod", sweeper.grace.String(), "folder", sweeper.layout.prefix)
	sweeper.sweepEvery(ctx, interval)
	return nil
}

func (s *sweeper) sweepEvery(ctx context.Context, interval time.Duration) {
	// Run the first round early to start the grace periods, but give the Fission container time to start.
	for wait := min(interval, time.Minute); ; wait = interval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		if !s.isLeader() {
			s.resetGracePeriods()
			continue
		}
		err := s.sweep(ctx)
		roundsTotal.WithLabelValues(result(err)).Inc()
		if err != nil && ctx.Err() == nil {
			slog.Warn("a pruning round failed, and will be repeated", "error", err)
		}
	}
}

func storageAddress(command []string) string {
	return net.JoinHostPort("127.0.0.1", cmp.Or(fission.Flag(command, "--storageServicePort"), "8000"))
}
