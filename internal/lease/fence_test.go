package lease

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/heartbeat"
)

type apiServer func(*http.Request) error

func (s apiServer) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{Body: http.NoBody}, s(r)
}

func (c *candidate) request(ctx context.Context, method string, server apiServer) error {
	response, err := c.Fence(server).RoundTrip(httptest.NewRequestWithContext(ctx, method, "/", nil))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func answers(*http.Request) error { return nil }

func TestAHolderThatIsCutOffStopsWritingBeforeItsSuccessorStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, old, successor := fencedPair(t)
		require.NoError(t, old.request(t.Context(), http.MethodDelete, answers))
		require.ErrorIs(t, successor.request(t.Context(), http.MethodDelete, answers), errFenced)

		old.cutOff.Store(true)
		hangs := func(r *http.Request) error { <-r.Context().Done(); return context.Cause(r.Context()) }
		require.ErrorIs(t, old.request(t.Context(), http.MethodPut, hangs), errFenced)
		require.ErrorIs(t, old.request(t.Context(), http.MethodPost, answers), errFenced)
		require.NoError(t, old.request(t.Context(), http.MethodGet, answers))
		assert.True(t, old.IsLeader(), "its shards keep answering")
		assert.False(t, successor.IsLeader())

		time.Sleep(heartbeat.Lapse - heartbeat.FenceAfter)
		assert.True(t, successor.Current())
		assert.True(t, old.Term().Precedes(successor.Term()))
		old.cutOff.Store(false)
		require.ErrorIs(t, old.request(t.Context(), http.MethodPost, answers), errFenced)
		assert.False(t, old.IsLeader())
	})
}

func TestAnOutageForEveryoneDoesNotCountTowardALapse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, old, successor := fencedPair(t)
		old.cutOff.Store(true)
		successor.cutOff.Store(true)
		time.Sleep(10 * heartbeat.Lapse)
		successor.cutOff.Store(false)
		time.Sleep(heartbeat.Lapse / 2)
		old.cutOff.Store(false)
		require.NoError(t, old.request(t.Context(), http.MethodPost, answers), "a write waits for the next renewal")
		assert.False(t, successor.IsLeader())
	})
}

func TestASlowAPIServerNeitherCostsTheLeaseNorBlocksATakeover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, old, successor := fencedPair(t)
		old.delay.Store(int64(6 * time.Second))
		successor.delay.Store(int64(6 * time.Second))
		for range 300 {
			time.Sleep(time.Second)
			require.True(t, old.Current())
		}
		old.stop()
		time.Sleep(time.Minute)
		assert.True(t, successor.Current())
		successor.stop()
		time.Sleep(time.Minute)
	})
}

func TestTwoPodsAreNeverCurrentAtOnce(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			_, a, b := fencedPair(t)
			for range 30 {
				c := []*candidate{a, b}[random.IntN(2)]
				c.cutOff.Store(random.IntN(2) == 0)
				c.delay.Store(int64(time.Duration(random.IntN(4)) * time.Second))
				for range random.IntN(120) {
					time.Sleep(250 * time.Millisecond)
					require.False(t, a.Current() && b.Current(), "seed %d", seed)
				}
			}
			a.stop()
			b.stop()
			time.Sleep(time.Minute)
		})
	}
}

func TestALeaseThatLapsedBeforeTheEvictionIsFreeAtOnce(t *testing.T) {
	renewed := metav1.Now()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Time: &renewed}}}}
	evictedAfter := func(silence time.Duration) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			DeletionTimestamp: &metav1.Time{Time: renewed.Add(silence + 30*time.Second)}, DeletionGracePeriodSeconds: new(int64(30)),
		}}
	}
	assert.True(t, expiredBeforeEviction(lease, evictedAfter(5*time.Minute)))
	assert.False(t, expiredBeforeEviction(lease, evictedAfter(heartbeat.Lapse)))
	assert.False(t, expiredBeforeEviction(lease, &corev1.Pod{}))
	assert.False(t, expiredBeforeEviction(&coordinationv1.Lease{}, evictedAfter(5*time.Minute)))
}
