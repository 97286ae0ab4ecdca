package lease

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"nswatcher/internal/heartbeat"
)

type candidate struct {
	*Lease
	cutOff atomic.Bool
	stop   context.CancelFunc
}

// pair starts "old", lets it win, and starts "new". Each has a connection of its own to one cluster.
func pair(t *testing.T, exclusive bool) (cluster *fake.Clientset, old, successor *candidate) {
	t.Helper()
	cluster = fake.NewClientset()
	start := func(pod string) *candidate {
		require.NoError(t, cluster.Tracker().Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "fission", Name: pod, UID: types.UID(pod)}}))
		c, connection := new(candidate), new(fake.Clientset)
		connection.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			if c.cutOff.Load() {
				return true, nil, errors.New("connection refused")
			}
			return clienttesting.ObjectReaction(cluster.Tracker())(action)
		})
		c.Lease = New(Options{
			Client: connection, Namespace: "fission", Name: "lease", Pod: pod, Exclusive: exclusive, Changed: func() {},
			Beat: func() heartbeat.Beat { return heartbeat.Beat{PodUID: pod, PodIP: pod + "-ip"} },
		})
		var ctx context.Context
		ctx, c.stop = context.WithCancel(t.Context())
		go c.Run(ctx)
		synctest.Wait()
		return c
	}
	old, successor = start("old"), start("new")
	require.True(t, old.Held())
	require.False(t, successor.Held())
	require.Equal(t, "old-ip", successor.HolderIP())
	return cluster, old, successor
}

func TestAReleasedLeasePassesOnAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, old, successor := pair(t, true)
		old.stop()
		time.Sleep(2 * successorPoll)
		assert.False(t, old.Held())
		assert.True(t, successor.Held())
	})
}

func TestAnExclusiveLeaseWaitsForItsHoldersPodToGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, old, successor := pair(t, true)
		old.cutOff.Store(true)
		time.Sleep(10 * heartbeat.Lapse)
		assert.True(t, old.Held(), "a holder keeps its shards through an outage")
		assert.False(t, successor.Held())

		require.NoError(t, cluster.CoreV1().Pods("fission").Delete(t.Context(), "old", metav1.DeleteOptions{}))
		time.Sleep(2 * successorPoll)
		assert.True(t, successor.Held())
	})
}

func TestADeletedExclusiveLeaseStaysWithItsHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, old, successor := pair(t, true)
		require.NoError(t, cluster.CoordinationV1().Leases("fission").Delete(t.Context(), "lease", metav1.DeleteOptions{}))
		time.Sleep(2 * heartbeat.Lapse)
		assert.True(t, old.Held())
		assert.False(t, successor.Held())
	})
}

func TestARoutersLeasePassesOnWhenItLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, old, successor := pair(t, false)
		old.cutOff.Store(true)
		time.Sleep(heartbeat.Lapse + 2*standbyPoll)
		assert.True(t, successor.Held())
		old.cutOff.Store(false)
		time.Sleep(2 * standbyPoll)
		assert.False(t, old.Held())
	})
}
