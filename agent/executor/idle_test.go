package executor

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

func (w *world) poolReplicas() int32 { return *w.deployment(fission.PoolExecutor).Spec.Replicas }

func (w *world) setIdleAfter(idleAfter time.Duration) {
	s := settings.Default()
	s.Pools.IdleAfter.Duration = idleAfter
	w.live.Set(s)
	synctest.Wait()
}

func TestAnIdlePoolGoesToZeroAndACallBringsItBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(`,"idletimeout":30`)
		r := w.addRouter()
		pass(time.Hour)
		require.EqualValues(t, 3, w.poolReplicas(), "by default a pool stays")

		w.setIdleAfter(10 * time.Minute)
		pass(9 * time.Minute)
		w.warm(r)
		pass(9 * time.Minute)
		require.EqualValues(t, 3, w.poolReplicas(), "a cold start begins the time anew")
		pass(time.Minute)
		require.EqualValues(t, 0, w.poolReplicas())

		w.leader.shutDown()
		w.lead()
		require.EqualValues(t, 0, w.poolReplicas(), "a new leader wakes no pool")

		c := r.begin()
		require.EqualValues(t, 1, w.poolReplicas())
		c.leave()
		pass(time.Minute)
		require.EqualValues(t, 1, w.poolReplicas(), "a caller who cannot wait for a pod's start finds one the next time")
		c = r.begin()
		_, address := w.addPoolPod()
		assert.Equal(t, address, c.end())
		assert.EqualValues(t, 3, w.poolReplicas())
		assert.Empty(t, w.reasons())
	})
}

func TestAnAnnotationOverridesWhenPoolsGoToZero(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.annotate(settings.PoolIdleAfterAnnotation, "1m")
		pass(time.Minute)
		require.EqualValues(t, 0, w.poolReplicas())
		w.setIdleAfter(time.Minute)
		w.annotate(settings.PoolIdleAfterAnnotation, "0s")
		pass(time.Hour)
		assert.EqualValues(t, 3, w.poolReplicas())
	})
}

func TestAPoolStaysForACallThatWaitsLongerThanItsIdleTime(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		w.setIdleAfter(time.Second)
		r := w.addRouter()
		pass(time.Second)
		first, second := r.begin(), r.begin()
		pass(30 * time.Second)
		require.EqualValues(t, 2, w.poolReplicas())
		first.leave()
		second.leave()
		pass(2 * time.Second)
		assert.EqualValues(t, 0, w.poolReplicas())
	})
}

func TestAPoolThatRunsItsFunctionsStaysWhileTheyAreCalled(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.patch("environments", "python", `{"spec":{"allowedFunctionsPerContainer":"infinite"}}`)
		w.addFunction("")
		w.setIdleAfter(time.Minute)
		r := w.addRouter()
		w.addPoolPod()
		long := r.begin()
		pass(time.Hour)
		require.EqualValues(t, 1, w.poolReplicas())
		long.end()
		pass(62 * time.Second)
		assert.EqualValues(t, 0, w.poolReplicas())
	})
}

func TestASuspendedNamespaceKeepsNoPodOnceItsCallsHaveEnded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(`,"retainPods":1`)
		r := w.addRouter()
		pod, _ := w.warm(r)
		running, waiting := r.begin(), r.begin()
		w.annotate(settings.SuspendedAnnotation, "true")
		pass(10 * time.Second)
		require.True(t, w.hasPod(pod))
		require.NotZero(t, w.poolReplicas(), "a call that was accepted waits for a pod")
		second, _ := w.addPoolPod()
		waiting.end()
		running.end()
		pass(3 * time.Second)
		assert.False(t, w.hasPod(pod))
		assert.False(t, w.hasPod(second))
		assert.EqualValues(t, 0, w.poolReplicas())

		w.annotate(settings.SuspendedAnnotation, "false")
		assert.EqualValues(t, 3, w.poolReplicas())
	})
}

func TestASuspensionOverridesAFunctionsMinimumScale(t *testing.T) {
	for name, isReady := range map[string]bool{"with a ready pod": true, "without one": false} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.addFunction(`,"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":"newdeploy","MinScale":2,"MaxScale":3}}`)
				if isReady {
					w.addPod(fission.DeploymentExecutor)
				}
				w.annotate(settings.SuspendedAnnotation, "true")
				pass(3 * time.Second)
				require.EqualValues(t, 0, w.replicas())
				w.annotate(settings.SuspendedAnnotation, "false")
				assert.EqualValues(t, 2, w.replicas())
			})
		})
	}
}
