package placement

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

func leaseOf(pod string, room *heartbeat.Room) *coordinationv1.Lease {
	beat, _ := json.Marshal(heartbeat.Beat{PodIP: "10.0.0.1", Room: room})
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "fission", Name: pod, UID: types.UID(pod), Annotations: map[string]string{heartbeat.Annotation: string(beat)}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &pod, LeaseTransitions: new(int32(1))},
	}
}

func roomFor(shards int) *heartbeat.Room {
	return &heartbeat.Room{FreeBytes: int64(shards) * shardBytes}
}

// rosterOf is told of the Leases by hand, and runs no watch.
func rosterOf(options Options, leases ...*coordinationv1.Lease) *Roster {
	options.Leases, options.FissionNamespace = mirror.New(&cache.ListWatch{}, &coordinationv1.Lease{}, nil), "fission"
	r := NewRoster(options)
	for _, lease := range leases {
		r.observeLease(nil, lease)
	}
	return r
}

func TestAnAssignmentIsReadAsItWasWritten(t *testing.T) {
	failure := condition.False(condition.Shard(fission.Executor), "ShardFailed", "")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Status: corev1.NamespaceStatus{Conditions: []condition.Condition{{Type: condition.Ready}, failure}}}
	namespaces := fake.NewSimpleClientset(namespace).CoreV1().Namespaces()
	term := heartbeat.TermOf(leaseOf("nswatcher-shards-a-1", nil))

	assigned, err := Assign(t.Context(), namespaces, "test", namespace, term)
	require.NoError(t, err)
	assert.Equal(t, term, Of(assigned))
	assert.Empty(t, condition.Find(assigned, failure.Type), "the last holder's failure")

	released, err := Assign(t.Context(), namespaces, "test", assigned, Sidecar)
	require.NoError(t, err)
	assert.Equal(t, Sidecar, Of(released))
	assert.Len(t, released.Status.Conditions, 1)
}

func TestABurstFillsEveryPodAndOverfillsNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, placed := map[string]int{}, map[string]int{}
		leases := []*coordinationv1.Lease{leaseOf("nswatcher-shards-a-draining", nil)}
		for i, room := range rapid.SliceOfN(rapid.IntRange(1, 20), 1, 5).Draw(t, "room") {
			name := fmt.Sprint("nswatcher-shards-a-", i)
			want[name], leases = room, append(leases, leaseOf(name, roomFor(room)))
		}
		r := rosterOf(Options{}, leases...)
		for i := range 200 {
			most := 0
			for name := range want {
				most = max(most, want[name]-placed[name])
			}
			if to, found := r.Reserve(fmt.Sprint(i), Sidecar); found {
				require.Equal(t, most, want[to.Lease]-placed[to.Lease], "the room of the chosen pod")
				placed[to.Lease]++
			}
		}
		require.Equal(t, want, placed)
	})
}

func TestANamespaceGoesToTheNewReplicaSetAndLastToTheSidecar(t *testing.T) {
	from := leaseOf("nswatcher-shards-old-1", roomFor(99))
	r := rosterOf(Options{}, from, leaseOf("nswatcher-shards-old-2", roomFor(2)), leaseOf("nswatcher-shards-new-1", roomFor(1)), leaseOf("nswatcher-executor", roomFor(99)))
	var order []string
	for i := range 4 {
		to, found := r.Reserve(fmt.Sprint(i), heartbeat.TermOf(from))
		require.True(t, found)
		order = append(order, to.Lease)
	}
	assert.Equal(t, []string{"nswatcher-shards-new-1", "nswatcher-shards-old-2", "nswatcher-shards-old-2", Sidecar.Lease}, order)
}

func TestATermEndsOnlyWhenItsPodCanNoLongerWrite(t *testing.T) {
	const pod, never = "nswatcher-shards-a-1", time.Duration(0)
	for name, c := range map[string]struct {
		stored, cached, podExists bool
		outageUntil, endsAfter    time.Duration
	}{
		"it is silent":                         {stored: true, cached: true, podExists: true, endsAfter: heartbeat.Lapse},
		"the API server was away for everyone": {stored: true, cached: true, podExists: true, outageUntil: 30 * time.Second, endsAfter: 30*time.Second + heartbeat.Lapse},
		"its Lease is not in the cache yet":    {stored: true, podExists: true, endsAfter: never},
		"its Lease was deleted, but it lives":  {podExists: true, endsAfter: heartbeat.Lapse},
		"the pod is gone, and so is its Lease": {endsAfter: monitorInterval},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lease, began := leaseOf(pod, roomFor(1)), time.Now()
				var objects []runtime.Object
				if c.stored {
					objects = append(objects, lease)
				}
				if c.podExists {
					objects = append(objects, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "fission", Name: pod}})
				}
				client := fake.NewSimpleClientset(objects...)
				var endedAfter atomic.Int64
				r := rosterOf(Options{
					Client:      client,
					SteadySince: func() time.Time { return began.Add(min(time.Since(began), c.outageUntil)) },
					Orphaned:    func(string) { endedAfter.Store(int64(time.Since(began))) },
				})
				r.setHolder("a", heartbeat.TermOf(lease))
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
				defer cancel()
				go r.Run(ctx)
				for c.cached && ctx.Err() == nil {
					now, err := client.CoordinationV1().Leases("fission").Get(ctx, pod, metav1.GetOptions{})
					require.NoError(t, err)
					r.mu.Lock()
					_, isKnown := r.pods[pod]
					r.mu.Unlock()
					if !isKnown || !isHeld(now) {
						r.observeLease(nil, now)
					}
					time.Sleep(monitorInterval / 2)
				}
				<-ctx.Done()
				assert.GreaterOrEqual(t, time.Duration(endedAfter.Load()), c.endsAfter)
				assert.InDelta(t, c.endsAfter, time.Duration(endedAfter.Load()), float64(time.Second))
				assert.Equal(t, c.endsAfter == never, r.EndedAt(heartbeat.TermOf(lease)).IsZero())
			})
		})
	}
}
