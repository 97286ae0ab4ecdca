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
		start := func(ctx context.Context, name string, sl *slot) {
			go func() {
				if done, granted := s.awaitTurn(ctx, sl); granted {
					started <- name
					<-finish
					done()
				}
			}()
			synctest.Wait()
		}
		for i := range startsAtOnce {
			start(t.Context(), fmt.Sprint(i), &slot{})
			<-started
		}
		abandoned, cancel := context.WithCancel(t.Context())
		start(abandoned, "stopped meanwhile", &slot{})
		start(t.Context(), "idle", &slot{})
		start(t.Context(), "called", &slot{users: 1})
		cancel()
		synctest.Wait()
		assert.Empty(t, started)

		finish <- struct{}{}
		assert.Equal(t, "called", <-started)
		began := time.Now()
		assert.Equal(t, "idle", <-started)
		assert.Equal(t, startPatience, time.Since(began), "the wait behind shards that hang")
		close(finish)
		synctest.Wait()
		assert.Zero(t, s.starting)
	})
}
