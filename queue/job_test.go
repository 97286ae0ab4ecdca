package queue

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAJobRunsAtOnceWhenWokenAfterAFailureAndInEachPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := NewJob("job")
		var runs atomic.Int64
		go job.Run(t.Context(), time.Hour, func(context.Context) error {
			if runs.Add(1) == 5 {
				return assert.AnError
			}
			return nil
		})
		runsAfter := func(wait time.Duration) int64 {
			time.Sleep(wait)
			synctest.Wait()
			return runs.Load()
		}
		assert.EqualValues(t, 1, runsAfter(0))
		job.Wake()
		assert.EqualValues(t, 2, runsAfter(0))
		job.WakeAfter(time.Minute)
		assert.EqualValues(t, 2, runsAfter(time.Minute-time.Second))
		assert.EqualValues(t, 3, runsAfter(time.Second))
		assert.EqualValues(t, 4, runsAfter(time.Hour))
		job.Wake()
		assert.EqualValues(t, 6, runsAfter(time.Minute))
	})
}
