package notify

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestEveryWaiterReturnsOnceItsConditionHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var signal Signal
		var level, finished atomic.Int64
		for range 3 {
			go func() {
				assert.True(t, signal.Await(t.Context(), func() bool { return level.Load() == 2 }))
				finished.Add(1)
			}()
		}
		for _, want := range []int64{0, 3} {
			synctest.Wait()
			level.Add(1)
			signal.Broadcast()
			synctest.Wait()
			assert.Equal(t, want, finished.Load())
		}
	})
}

func TestABroadcastDuringTheCheckIsNotMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var signal Signal
		checks := 0
		assert.True(t, signal.AwaitFor(t.Context(), time.Minute, func() bool {
			signal.Broadcast()
			checks++
			return checks == 2
		}))
		assert.False(t, signal.AwaitFor(t.Context(), time.Minute, func() bool { return false }))
	})
}
