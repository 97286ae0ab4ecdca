package pruner

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/sets"

	"nswatcher/internal/fission"
)

var (
	archivesGauge = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nswatcher_pruner_archives",
		Help: "Files in Fission's store at the last pruning round: referenced, orphaned or foreign.",
	}, []string{"state"})
	deletionsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "nswatcher_pruner_deletions_total",
		Help: "Attempts to delete an orphaned archive.",
	}, []string{"result"})
)

type store interface {
	List(ctx context.Context) ([]string, error)
	Delete(ctx context.Context, id string) error
}

// sweeper deletes an archive once it has been unreferenced in every round for a whole grace period.
// Grace periods are tracked in memory, so a restart can only delay a deletion.
type sweeper struct {
	store      store
	layout     layout
	references func(context.Context) (sets.Set[fission.ArchiveName], error)
	isLeader   func() bool
	grace      time.Duration
	now        func() time.Time

	mu          sync.Mutex
	orphanSince map[fission.ArchiveName]time.Time
}

// sweep runs one round. If either list fails, it deletes nothing and resets all grace periods.
func (s *sweeper) sweep(ctx context.Context) error {
	began := s.now()
	stored, err := s.store.List(ctx)
	if err != nil {
		s.resetGracePeriods()
		return err
	}
	referenced, err := s.references(ctx)
	if err != nil {
		s.resetGracePeriods()
		return err
	}
	orphans, inUse := s.trackOrphans(stored, referenced)
	if len(orphans) > 0 && inUse == 0 {
		// After a restore, the archives may be back long before their Packages are.
		s.resetGracePeriods()
		slog.InfoContext(ctx, "no archive is pruned, because no Package refers to any of them", "archives", len(orphans))
		return nil
	}
	var failures []error
	for _, id := range orphans {
		if ctx.Err() != nil || !s.isLeader() {
			break
		}
		since, orphaned := s.orphanedSince(id)
		if !orphaned || began.Sub(since) < s.grace {
			continue
		}
		err := s.store.Delete(ctx, id)
		deletionsTotal.WithLabelValues(result(err)).Inc()
		if err != nil {
			failures = append(failures, err)
			continue
		}
		slog.InfoContext(ctx, "deleted an archive that no Package refers to", "archive", id, "unreferencedSince", since)
	}
	return errors.Join(failures...)
}

// trackOrphans starts a grace period for each new orphan, forgets non-orphans, and returns the orphans' ids
// and the number of archives in use.
func (s *sweeper) trackOrphans(stored []string, referenced sets.Set[fission.ArchiveName]) (orphans []string, inUse int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	foreign := 0
	orphanSince := map[fission.ArchiveName]time.Time{}
	for _, id := range stored {
		name, isArchive := s.layout.nameOf(id)
		switch {
		case !isArchive:
			foreign++
		case !referenced.Has(name):
			since, known := s.orphanSince[name]
			if !known {
				since = s.now()
			}
			orphanSince[name] = since
			orphans = append(orphans, id)
		}
	}
	s.orphanSince = orphanSince
	inUse = len(stored) - len(orphans) - foreign
	archivesGauge.WithLabelValues("referenced").Set(float64(inUse))
	archivesGauge.WithLabelValues("orphaned").Set(float64(len(orphans)))
	archivesGauge.WithLabelValues("foreign").Set(float64(foreign))
	return orphans, inUse
}

func (s *sweeper) orphanedSince(id string) (time.Time, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, _ := s.layout.nameOf(id)
	since, orphaned := s.orphanSince[name]
	return since, orphaned
}

// markReferenced resets the grace periods of a Package's archives. This covers Packages that the lists miss:
// those that exist only between two rounds, or are created during one.
func (s *sweeper) markReferenced(spec fission.ArchiveURLs) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range spec.Names() {
		delete(s.orphanSince, name)
	}
}

// resetGracePeriods makes every orphan wait a whole grace period again.
func (s *sweeper) resetGracePeriods() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.orphanSince = nil
}

func result(err error) string {
	if err != nil {
		return "error"
	}
	return "ok"
}
