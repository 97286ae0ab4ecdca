package lease

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"nswatcher/internal/api/heartbeat"
)

type candidate struct {
	*Lease
	cutOff atomic.Bool
	// delay is the time.Duration that each request takes.
	delay atomic.Int64
	stop  context.CancelFunc
}

// pair is two sidecars of the release that had no fence.
func pair(t *testing.T, exclusive bool) (cluster *fake.Clientset, old, successor *candidate) {
	t.Helper()
	return startPair(t, exclusive, false)
}

func fencedPair(t *testing.T) (cluster *fake.Clientset, old, successor *candidate) {
	t.Helper()
	return startPair(t, true, true)
}

// versioned refuses a stale update, and lets an update create a missing Lease, as the API server does and the fake cluster does not.
func versioned(cluster *fake.Clientset) clienttesting.ReactionFunc {
	var mu sync.Mutex
	var version int
	return func(action clienttesting.Action) (bool, runtime.Object, error) {
		mu.Lock()
		defer mu.Unlock()
		if write, ok := action.(clienttesting.CreateAction); ok {
			lease := write.GetObject().(*coordinationv1.Lease)
			if _, err := cluster.Tracker().Get(action.GetResource(), action.GetNamespace(), lease.Name); apierrors.IsNotFound(err) {
				action = clienttesting.NewCreateAction(action.GetResource(), action.GetNamespace(), lease)
			} else if lease.ResourceVersion != strconv.Itoa(version) {
				return true, nil, apierrors.NewConflict(action.GetResource().GroupResource(), lease.Name, nil)
			}
			version++
			lease.ResourceVersion = strconv.Itoa(version)
		}
		return clienttesting.ObjectReaction(cluster.Tracker())(action)
	}
}

// startPair starts "old", lets it win, and starts "new". Each has a connection of its own to one cluster.
func startPair(t *testing.T, exclusive, fenced bool) (cluster *fake.Clientset, old, successor *candidate) {
	t.Helper()
	cluster = fake.NewSimpleClientset() //nolint:staticcheck // NewClientset takes milliseconds for each write.
	server := versioned(cluster)
	start := func(pod string) *candidate {
		require.NoError(t, cluster.Tracker().Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "fission", Name: pod, UID: types.UID(pod)}}))
		c, connection := new(candidate), new(fake.Clientset)
		connection.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			// The fake client ignores a request's deadline.
			delay := time.Duration(c.delay.Load())
			if time.Sleep(min(delay, requestTimeout)); c.cutOff.Load() || delay > requestTimeout {
				return true, nil, errors.New("connection refused")
			}
			return server(action)
		})
		c.Lease = New(Options{
			Client: connection, Namespace: "fission", Name: "lease", Pod: pod, Exclusive: exclusive, Changed: func() {},
			Beat: func() heartbeat.Beat { return heartbeat.Beat{PodUID: pod, PodIP: pod + "-ip", Fenced: fenced} },
		})
		var ctx context.Context
		ctx, c.stop = context.WithCancel(t.Context())
		go c.Run(ctx)
		synctest.Wait()
		return c
	}
	old, successor = start("old"), start("new")
	require.True(t, old.IsLeader())
	require.False(t, successor.IsLeader())
	return cluster, old, successor
}

func TestAReleasedLeasePassesOnAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, old, successor := pair(t, true)
		old.stop()
		time.Sleep(2 * successorPoll)
		assert.False(t, old.IsLeader())
		assert.True(t, successor.IsLeader())
	})
}

func TestTheLeaseOfAHolderWithoutAFenceWaitsForItsPodToGo(t *testing.T) {
	for outage, poll := range map[time.Duration]time.Duration{2 * heartbeat.Lapse: successorPoll, 10 * heartbeat.Lapse: standbyPoll} {
		synctest.Test(t, func(t *testing.T) {
			cluster, old, successor := pair(t, true)
			old.cutOff.Store(true)
			time.Sleep(outage)
			synctest.Wait()
			assert.True(t, old.IsLeader(), "a holder keeps its shards through an outage")
			assert.False(t, successor.IsLeader())

			require.NoError(t, cluster.CoreV1().Pods("fission").Delete(t.Context(), "old", metav1.DeleteOptions{}))
			time.Sleep(poll)
			synctest.Wait()
			assert.True(t, successor.IsLeader())
		})
	}
}

func TestADeletedExclusiveLeaseStaysWithItsHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, old, successor := pair(t, true)
		require.NoError(t, cluster.CoordinationV1().Leases("fission").Delete(t.Context(), "lease", metav1.DeleteOptions{}))
		time.Sleep(2 * heartbeat.Lapse)
		assert.True(t, old.IsLeader())
		assert.False(t, successor.IsLeader())
	})
}

func TestARoutersLeasePassesOnWhenItLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, old, successor := pair(t, false)
		old.cutOff.Store(true)
		time.Sleep(heartbeat.Lapse + 2*standbyPoll)
		assert.True(t, successor.IsLeader())
		old.cutOff.Store(false)
		time.Sleep(2 * standbyPoll)
		assert.False(t, old.IsLeader())
	})
}
