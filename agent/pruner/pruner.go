// Package pruner is the sidecar's role in the storage service's pod. It deletes the archives that no Package in
// the cluster refers to, through the storage service's HTTP API. It replaces Fission's own pruner, which deletes
// the archives of every namespace that is not on its list. It also guards that API, which has no authentication before Fission 1.23.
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
	"k8s.io/client-go/rest"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

var roundsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "nswatcher_pruner_rounds_total",
	Help: "Pruning rounds. One that cannot list all archives and all Packages deletes nothing.",
}, []string{"result"})

// Dependencies are what the role works with.
type Dependencies struct {
	Fission sidecar.FissionContainer
	Serving fission.Serving
	// FrontArchives is set if the sidecar has the storage service's port.
	FrontArchives bool

	Live   *settings.Live
	Config *rest.Config
	Lease  *lease.Lease
	Tasks  *sidecar.Tasks
}

// New makes the role. It stays dormant, because archives belong to no namespace.
func New(d Dependencies) (sidecar.Role, error) {
	d.Tasks.StartDormant()
	role, address := sidecar.Role{Reconcile: func(context.Context, queue.Item) error { return nil }}, storageAddress(d.Fission.Command)
	if d.FrontArchives {
		isIsolated := func() bool { return d.Live.Get().Isolated().Archives }
		if err := d.Tasks.ServePort(names.StoragePort, guard(forwardTo(address), isIsolated)); err != nil {
			return role, err
		}
	}
	storage, err := newStorageService(address, d.Fission.Getenv("FISSION_INTERNAL_AUTH_SECRET"))
	if err != nil || d.Serving == fission.NotServed {
		return role, err
	}
	d.Tasks.Go(func(ctx context.Context) error {
		settings.While(ctx, d.Live, func(now settings.Settings) settings.Pruner { return now.Pruner }, func(ctx context.Context, chosen settings.Pruner) {
			if err := prune(ctx, d, storage, chosen); err != nil {
				slog.Error("archives are not pruned", "error", err)
			}
		})
		return nil
	})
	return role, nil
}

// prune runs pruning rounds until ctx ends.
func prune(ctx context.Context, d Dependencies, storage store, chosen settings.Pruner) error {
	interval := intervalOf(chosen, d.Fission.Getenv)
	if !chosen.Enabled {
		slog.Info("archives are not pruned, because pruner.enabled is false in nswatcher's Helm values")
		return nil
	}
	client, err := fission.PackageArchives.Client(d.Config)
	if err != nil {
		return err
	}
	changes, err := fission.PackageArchives.Mirror(d.Config)
	if err != nil {
		return err
	}
	sweeper := &sweeper{
		store:      storage,
		layout:     layoutOf(d.Fission),
		references: func(ctx context.Context) (sets.Set[fission.ArchiveName], error) { return listReferences(ctx, client) },
		isLeader:   func() bool { return d.Live.HasSynced() && changes.HasSynced() && d.Lease.IsLeader() },
		grace:      chosen.GracePeriod.Duration,
		now:        time.Now,
	}
	changes.OnChange(func(before, after *fission.Object[fission.ArchiveURLs]) {
		for _, state := range []*fission.Object[fission.ArchiveURLs]{before, after} {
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
	// Prometheus sees no increase in a series that starts at one.
	roundsTotal.WithLabelValues("ok")
	roundsTotal.WithLabelValues("error")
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
