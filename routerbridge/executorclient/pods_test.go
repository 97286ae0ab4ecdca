package executorclient

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/fission"
)

func TestABusySlotIsExchangedOnceASecondAndAnIdleOneGoesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newExecutor(500, 1)
		source := e.source(t, fission.PoolExecutor, false)
		for range 1000 {
			callFor(t, source, 10*time.Millisecond)
		}
		_, started, requests := e.counts()
		assert.Equal(t, 1, started, "an exchange starts no second pod")
		assert.InDelta(t, 20, requests, 3)

		time.Sleep(2 * exchangeAfter)
		lent, _, _ := e.counts()
		assert.Zero(t, lent)
	})
}

func TestAReplacedPodIsLeftWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newExecutor(500, 1)
		source := e.source(t, fission.PoolExecutor, false)
		old, _ := callFor(t, source, 0)
		e.change(func() { e.active = map[string]int{} })
		for replaced := time.Now(); ; {
			loan, _ := callFor(t, source, 10*time.Millisecond)
			if loan.Address != old.Address {
				break
			}
			require.LessOrEqual(t, time.Since(replaced), exchangeAfter+10*time.Millisecond)
		}
		drain()
	})
}

func TestCallsThatWaitForAColdStartShareItsPod(t *testing.T) {
	for perPod, pods := range map[int]int{1: 40, 10: 4, 1000: 1} {
		synctest.Test(t, func(t *testing.T) {
			e := newExecutor(500, perPod)
			source := e.source(t, fission.PoolExecutor, false)
			var calls sync.WaitGroup
			for range 40 {
				calls.Go(func() {
					_, waited := callFor(t, source, 10*time.Second)
					assert.Less(t, waited, coldStart+100*time.Millisecond)
				})
			}
			calls.Wait()
			drain()
			_, started, _ := e.counts()
			assert.Equal(t, pods, started)
		})
	}
}

func TestNoCallWaitsForASlowColdStartWhileAWarmPodHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newExecutor(500, 1)
		source := e.source(t, fission.PoolExecutor, false)
		first, err := source.Borrow(t.Context(), untraced)
		require.NoError(t, err)
		e.change(func() { e.startTakes = 50 * time.Second })
		time.AfterFunc(100*time.Millisecond, first.Return)
		callFor(t, source, 0) // It asks for a second pod, and then gets the first.

		for range 3 {
			time.Sleep(3 * exchangeAfter)
			loan, waited := callFor(t, source, 0)
			assert.Equal(t, first.Address, loan.Address)
			assert.Less(t, waited, 100*time.Millisecond)
		}
		drain()
		_, started, _ := e.counts()
		assert.Equal(t, 2, started)
	})
}

func TestAFunctionInUseOutlivesItsExecutorWithoutDialling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newExecutor(500, 1)
		source := e.source(t, fission.PoolExecutor, false)
		first, _ := callFor(t, source, 0)
		resume := e.hang()
		for hung := time.Now(); time.Since(hung) < 10*time.Minute; {
			loan, waited := callFor(t, source, 100*time.Millisecond)
			require.Equal(t, first.Address, loan.Address)
			require.LessOrEqual(t, waited, slowRequest+pingTimeout)
			require.False(t, loan.MayDial && time.Since(hung) > confirmedFor+100*time.Millisecond, "the pod's IP may be another tenant's by now")
		}

		resume()
		time.Sleep(100 * time.Millisecond)
		loan, _ := callFor(t, source, 0)
		assert.True(t, loan.MayDial)
		drain()
		lent, _, _ := e.counts()
		assert.Zero(t, lent)
	})
}

func TestAChangedFunctionGivesItsSlotsBackAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newExecutor(500, 2)
		source := e.source(t, fission.PoolExecutor, false)
		inUse, err := source.Borrow(t.Context(), untraced)
		require.NoError(t, err)
		callFor(t, source, 0)
		source.Close()
		inUse.Return()
		time.Sleep(10 * time.Millisecond)
		lent, _, _ := e.counts()
		assert.Zero(t, lent)
		drain()
	})
}

func TestAOnceOnlyFunctionKeepsNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newExecutor(500, 1)
		source := e.source(t, fission.PoolExecutor, true)
		for range 3 {
			callFor(t, source, 0)
			time.Sleep(10 * time.Millisecond)
		}
		lent, _, requests := e.counts()
		assert.Zero(t, lent)
		assert.Equal(t, 6, requests)
	})
}

func TestTheExecutorsErrorsAreRetriedAsFissionRetriesThem(t *testing.T) {
	for status, tries := range map[int]int{http.StatusInternalServerError: 5, http.StatusNotFound: 1} {
		synctest.Test(t, func(t *testing.T) {
			e := newExecutor(500, 1)
			e.failWith = status
			_, err := e.source(t, fission.PoolExecutor, false).Borrow(t.Context(), untraced)
			var refusal *ExecutorError
			require.ErrorAs(t, err, &refusal)
			assert.Equal(t, status, refusal.Status)
			_, _, requests := e.counts()
			assert.Equal(t, tries, requests)
		})
	}
}

func TestReplicasKeepToTheLimitsStarveNoneAndLeakNoSlot(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			e := newExecutor(1+random.IntN(3), 1+random.IntN(3))
			var mu sync.Mutex
			var callers sync.WaitGroup
			onPod := map[string]int{}
			for range 3 {
				source := e.source(t, fission.PoolExecutor, false)
				for range 1 + random.IntN(2) {
					own := rand.New(rand.NewPCG(seed, random.Uint64()))
					callers.Go(func() {
						for range 100 {
							loan, err := source.Borrow(t.Context(), untraced)
							if !assert.NoError(t, err, "seed %d", seed) {
								return
							}
							mu.Lock()
							onPod[loan.Address]++
							assert.LessOrEqual(t, onPod[loan.Address], e.perPod, "seed %d", seed)
							mu.Unlock()
							time.Sleep(time.Duration(own.IntN(20)) * time.Millisecond)
							mu.Lock()
							onPod[loan.Address]--
							mu.Unlock()
							if own.IntN(20) == 0 {
								loan.Discard()
							} else {
								loan.Return()
							}
							time.Sleep(time.Duration(own.IntN(500)) * time.Millisecond)
						}
					})
				}
			}
			callers.Wait()
			time.Sleep(coldStart + 2*exchangeAfter)
			lent, _, _ := e.counts()
			assert.Zero(t, lent, "seed %d", seed)
			drain()
		})
	}
}

func TestAServiceIsConfirmedOffTheCallersPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newExecutor(1, 1000)
		source := e.source(t, "newdeploy", false)
		callFor(t, source, 0)
		_, _, before := e.counts()
		for range 100 {
			_, waited := callFor(t, source, 100*time.Millisecond)
			require.Zero(t, waited)
		}
		_, _, requests := e.counts()
		assert.InDelta(t, 9, requests-before, 1)

		time.Sleep(scaledDownAfter)
		_, waited := callFor(t, source, 0)
		assert.NotZero(t, waited, "an idle function may have been scaled to zero")

		resume := e.hang()
		for range 300 {
			loan, waited := callFor(t, source, time.Second)
			require.True(t, loan.MayDial)
			require.LessOrEqual(t, waited, slowRequest+pingTimeout)
		}
		resume()
		drain()
	})
}
