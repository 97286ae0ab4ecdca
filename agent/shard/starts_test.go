package shard

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestShardsStartAFewAtATimeAndCalledOnesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, started, finish := New(Options{}), make(chan string, 100), make(chan struct{})
		start := func(ctx context.Context, name string, e *entry) {
			go func() {
				if done, granted := s.awaitStartPermit(ctx, e); granted {
					started <- name
					<-finish
					done()
				}
			}()
			synctest.Wait()
		}
		for i := range startsAtOnce {
			start(t.Context(), fmt.Sprint(i), &entry{})
			<-started
		}
		abandoned, cancel := context.WithCancel(t.Context())
		start(abandoned, "stopped meanwhile", &entry{})
		start(t.Context(), "idle", &entry{})
		start(t.Context(), "called", &entry{requests: 1})
		cancel()
		synctest.Wait()
		assert.Empty(t, started)

		finish <- struct{}{}
		assert.Equal(t, "called", <-started)
		began := time.Now()
		assert.Equal(t, "idle", <-started)
		assert.Equal(t, startPermitTimeout, time.Since(began), "the wait behind shards that hang")
		close(finish)
		synctest.Wait()
		assert.Zero(t, s.starting)
	})
}
