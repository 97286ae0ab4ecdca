package pruner

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"nswatcher/internal/fission"
)

const grace = time.Hour

var errDown = errors.New("down")

func archiveID(n int) string {
	return fmt.Sprintf("/fission/fission-functions/%08x-0000-4000-8000-00000000abcd", n)
}

func referenceTo(id string) (urls fission.ArchiveURLs) {
	urls.Deployment.URL = "http://storagesvc.fission/v1/archive?id=" + url.PathEscape(id)
	return urls
}

// world is a store, the Packages that refer to it, and a clock.
type world struct {
	*sweeper
	time              time.Time
	stored, inUse     sets.Set[string]
	storeErr, listErr error
	leads             bool
	// anchors are stored and referenced besides the others, because a round without any reference prunes nothing.
	anchors      []string
	beforeDelete func(id string) error
}

func newWorld(stored ...string) *world {
	w := &world{time: time.Unix(0, 0), stored: sets.New(stored...), inUse: sets.New[string](), leads: true, anchors: []string{archiveID(9999)}}
	w.beforeDelete = func(string) error { return nil }
	w.sweeper = &sweeper{
		store: w, layout: onDisk(""), references: w.listReferences, grace: grace,
		isLeader: func() bool { return w.leads },
		now:      func() time.Time { return w.time },
	}
	return w
}

func (w *world) List(context.Context) ([]string, error) {
	return append(sets.List(w.stored), w.anchors...), w.storeErr
}

func (w *world) Delete(_ context.Context, id string) error {
	err := w.beforeDelete(id)
	if err == nil {
		w.stored.Delete(id)
	}
	return err
}

func (w *world) listReferences(context.Context) (sets.Set[fission.ArchiveName], error) {
	if w.listErr != nil {
		return nil, w.listErr
	}
	referenced := sets.New[fission.ArchiveName]()
	for _, id := range append(sets.List(w.inUse), w.anchors...) {
		referenced.Insert(referenceTo(id).Names()...)
	}
	return referenced, nil
}

func (w *world) sweepAfter(wait time.Duration) error {
	w.time = w.time.Add(wait)
	return w.sweep(context.Background())
}

func TestAnOrphanGoesOnlyAfterTheGracePeriod(t *testing.T) {
	used, orphan, foreign := archiveID(1), archiveID(2), "backups/notes.txt"
	w := newWorld(used, orphan, foreign)
	w.inUse.Insert(used)

	require.NoError(t, w.sweepAfter(0))
	require.NoError(t, w.sweepAfter(grace-time.Second))
	assert.Equal(t, sets.New(used, orphan, foreign), w.stored)

	require.NoError(t, w.sweepAfter(time.Second))
	assert.Equal(t, sets.New(used, foreign), w.stored)
}

func TestAFailedListDeletesNothingAndRestartsTheGracePeriod(t *testing.T) {
	for name, fault := range map[string]func(*world) *error{
		"of archives": func(w *world) *error { return &w.storeErr },
		"of Packages": func(w *world) *error { return &w.listErr },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(archiveID(1))
			require.NoError(t, w.sweepAfter(0))

			*fault(w) = errDown
			require.ErrorIs(t, w.sweepAfter(grace), errDown)
			*fault(w) = nil
			require.NoError(t, w.sweepAfter(0))
			assert.Len(t, w.stored, 1)

			require.NoError(t, w.sweepAfter(grace))
			assert.Empty(t, w.stored)
		})
	}
}

func TestARoundHeedsWhatHappensWhileItRuns(t *testing.T) {
	for name, happen := range map[string]func(*world){
		"a Package comes": func(w *world) { w.markReferenced(referenceTo(archiveID(2))) },
		"the Lease goes":  func(w *world) { w.leads = false },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(archiveID(1), archiveID(2))
			w.beforeDelete = func(string) error { happen(w); return nil }
			require.NoError(t, w.sweepAfter(0))
			require.NoError(t, w.sweepAfter(grace))
			assert.Equal(t, sets.New(archiveID(2)), w.stored)
		})
	}
}

func TestAnUndeletableArchiveHoldsUpNoOther(t *testing.T) {
	w := newWorld(archiveID(1), archiveID(2))
	w.beforeDelete = func(id string) error {
		if id == archiveID(1) {
			return errDown
		}
		return nil
	}
	require.NoError(t, w.sweepAfter(0))
	require.ErrorIs(t, w.sweepAfter(grace), errDown)
	assert.Equal(t, sets.New(archiveID(1)), w.stored)
}

func TestNoHistoryLosesAnArchiveOrKeepsAnOrphan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld()
		lastNeeded := map[string]time.Time{}
		var lastDoubt time.Time
		w.beforeDelete = func(id string) error {
			require.False(t, w.inUse.Has(id), "deleted an archive in use")
			require.GreaterOrEqual(t, w.time.Sub(lastNeeded[id]), grace, "deleted within the grace period")
			require.GreaterOrEqual(t, w.time.Sub(lastDoubt), grace, "deleted soon after a failed list")
			require.True(t, w.leads, "deleted without the Lease")
			return nil
		}
		uploads := 0
		anyArchive := func(t *rapid.T) string { return archiveID(rapid.IntRange(0, uploads).Draw(t, "archive")) }
		t.Repeat(map[string]func(*rapid.T){
			"upload": func(*rapid.T) {
				w.stored.Insert(archiveID(uploads))
				lastNeeded[archiveID(uploads)] = w.time
				uploads++
			},
			"create a Package": func(t *rapid.T) {
				id := anyArchive(t)
				w.inUse.Insert(id)
				w.markReferenced(referenceTo(id))
			},
			"delete a Package": func(t *rapid.T) {
				if id := anyArchive(t); w.inUse.Has(id) {
					w.inUse.Delete(id)
					lastNeeded[id] = w.time
					w.markReferenced(referenceTo(id))
				}
			},
			"wait": func(t *rapid.T) {
				w.time = w.time.Add(time.Duration(rapid.IntRange(1, 5).Draw(t, "quarters")) * grace / 4)
			},
			"sweep": func(t *rapid.T) { require.NoError(t, w.sweepAfter(0)) },
			"sweep blind": func(t *rapid.T) {
				w.listErr, lastDoubt = errDown, w.time
				require.Error(t, w.sweepAfter(0))
				w.listErr = nil
			},
			"hand the Lease over": func(*rapid.T) { w.leads = !w.leads },
		})

		w.leads = true
		require.NoError(t, w.sweepAfter(0))
		require.NoError(t, w.sweepAfter(grace))
		assert.Empty(t, w.stored.Difference(w.inUse), "orphans pile up")
	})
}

func TestARoundInWhichNoStoredArchiveIsReferencedPrunesNothing(t *testing.T) {
	w := newWorld(archiveID(1), archiveID(2))
	w.anchors = nil
	w.inUse.Insert(archiveID(3))
	for range 3 {
		require.NoError(t, w.sweepAfter(grace))
	}
	w.inUse.Insert(archiveID(1))
	require.NoError(t, w.sweepAfter(grace))
	assert.Len(t, w.stored, 2, "the other Packages get a whole grace period to be restored")
	require.NoError(t, w.sweepAfter(grace))
	assert.Equal(t, sets.New(archiveID(1)), w.stored)
}
