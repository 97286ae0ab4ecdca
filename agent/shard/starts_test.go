package shard

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestShardsStartAFewAtATimeInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, started, finish := New(Options{}), make(chan string, 100), make(chan struct{})
		start := func(ctx context.Context, name string) {
			go func() {
				if done, granted := s.awaitStartPermit(ctx); granted {
					started <- name
					<-finish
					done()
				}
			}()
			synctest.Wait()
		}
		for i := range startsAtOnce {
			start(t.Context(), fmt.Sprint(i))
			<-started
		}
		abandoned, cancel := context.WithCancel(t.Context())
		start(abandoned, "stopped meanwhile")
		start(t.Context(), "first")
		start(t.Context(), "second")
		cancel()
		synctest.Wait()
		assert.Empty(t, started)

		finish <- struct{}{}
		assert.Equal(t, "first", <-started)
		began := time.Now()
		assert.Equal(t, "second", <-started)
		assert.Equal(t, startPermitTimeout, time.Since(began), "the wait behind shards that hang")
		close(finish)
		synctest.Wait()
		assert.Zero(t, s.starting)
	})
}
