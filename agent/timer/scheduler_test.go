package timer

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"nswatcher/internal/api/reasons"
)

func TestRestartsChangeNoPhaseAndLoseNoTick(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.put("a", "first", "@every 60s")
		w.pass(7 * time.Second)
		w.put("b", "second", "@every 60s")
		for i := range 6 {
			w.start()
			w.pass(25 * time.Second)
			[]func(){w.stop, w.crash}[i%2]()
			w.pass(15 * time.Second)
		}
		w.start()
		assert.Equal(t, []int{60, 120, 180, 240}, w.ticksOf("first"))
		assert.Equal(t, []int{67, 127, 187, 247}, w.ticksOf("second"))
		assert.Empty(t, w.seen().events)
	})
}

func TestOfTheTicksThatNoTimerSawOnlyTheLatestIsSent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.put("a", "often", "*/10 * * * *")
		w.put("a", "expired", "5 0 * * *")
		w.put("a", "constant", "@every 1s")
		w.start()
		w.crash()
		w.pass(125 * time.Minute)
		w.start()
		assert.Equal(t, []int{120 * 60}, w.ticksOf("often"))
		assert.Equal(t, 11, w.missed("often"))
		assert.Empty(t, w.ticksOf("expired"))
		assert.Equal(t, 1, w.missed("expired"))
		assert.Equal(t, []int{125 * 60}, w.ticksOf("constant"))
		assert.Contains(t, w.messages("constant", reasons.TicksMissed)[0], "1000 or more of its ticks, from 2000-01-01T00:00:01Z on")
	})
}

func TestNoTickIsMadeUpForThatWasNeverOwed(t *testing.T) {
	for name, disturb := range map[string]func(*world){
		"a holder that keeps no record": func(w *world) {
			w.put("a", "tick", "5 * * * *")
			w.stop()
			w.terms++
			w.pass(10 * time.Minute)
		},
		"a changed schedule": func(w *world) {
			w.put("a", "tick", "@yearly")
			w.pass(10 * time.Minute)
			w.put("a", "tick", "5 * * * *")
			w.pass(time.Second)
			w.crash()
		},
		"a suspension": func(w *world) {
			w.put("a", "tick", "5 * * * *")
			w.stop()
			w.pass(10 * time.Minute)
			w.change(func(s *state) { s.triggers["a"][0].since = now() })
		},
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.start()
			disturb(w)
			w.start()
			w.pass(time.Hour)
			assert.Equal(t, []int{65 * 60}, w.ticksOf("tick"), name)
			assert.Empty(t, w.seen().events, name)
		})
	}
}

func TestRefusedTicksAreSentInOrderOnceTheRouterIsBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.put("a", "tick", "@every 20s")
		w.change(func(s *state) { s.routerDown = true })
		w.start()
		w.pass(70 * time.Second)
		assert.Empty(t, w.seen().events)
		w.pass(20 * time.Second)
		assert.Len(t, w.messages("tick", reasons.TickFailed), 1)
		w.change(func(s *state) { s.routerDown = false })
		w.pass(15 * time.Second)
		assert.Equal(t, []int{20, 40, 60, 80, 100}, w.ticksOf("tick"))
	})
}

func TestARefusedTickOutlivesItsTimer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.put("a", "tick", "@hourly")
		w.change(func(s *state) { s.routerDown = true })
		w.start()
		w.pass(time.Hour + 10*time.Second)
		w.crash()
		w.change(func(s *state) { s.routerDown = false })
		w.start()
		assert.Equal(t, []int{3600}, w.ticksOf("tick"))
	})
}

func TestASlowFunctionDelaysOnlyItsOwnTrigger(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.change(func(s *state) { s.takes["slow"] = 50 * time.Minute })
		w.put("a", "slow", "@every 10m")
		w.put("a", "quick", "@every 10m")
		w.start()
		w.pass(2 * time.Hour)
		assert.Equal(t, make([]time.Duration, 12), w.seen().delays["quick"])
		assert.Equal(t, []int{10 * 60, 20 * 60, 110 * 60}, w.ticksOf("slow"), "calls never overlap, and none is over an hour late")
		assert.Equal(t, 8, w.missed("slow"))

		stopping := now()
		w.stop()
		assert.LessOrEqual(t, now().Sub(stopping), handover, "nor does it hold up a successor")
	})
}

func TestANamespaceWithManyRunningCallsDelaysNoOther(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for i := range maxCalls + 1 {
			w.change(func(s *state) { s.takes[fmt.Sprint(i)] = time.Minute })
			w.put("greedy", fmt.Sprint(i), "@hourly")
		}
		w.put("modest", "tick", "@hourly")
		w.start()
		w.pass(time.Hour)
		assert.Len(t, w.seen().sent, maxCalls+1)
		assert.Len(t, w.ticksOf("tick"), 1)
		w.pass(time.Minute)
		assert.Len(t, w.seen().sent, maxCalls+2)
	})
}

func TestTicksGoOnWhileTheAPIServerIsDown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.put("a", "tick", "@every 10s")
		w.start()
		w.change(func(s *state) { s.storeDown = true })
		w.pass(35 * time.Second)
		assert.Equal(t, []time.Duration{patience, patience, patience}, w.seen().delays["tick"])
		w.change(func(s *state) { s.storeDown = false })
		w.pass(2 * time.Second)
		w.crash()
		w.start()
		assert.Equal(t, []int{10, 20, 30}, w.ticksOf("tick"), "the record has caught up")
	})
}

func TestWritesDependOnTimeAndNotOnTriggers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		for i := range 600 {
			w.put(fmt.Sprint(i), fmt.Sprint(i), fmt.Sprintf("%d 30 * * * *", i%60))
		}
		w.start()
		before := w.seen().writes
		w.pass(29 * time.Minute)
		assert.Equal(t, before, w.seen().writes, "nothing was due")
		w.pass(3 * time.Minute)
		assert.Len(t, w.seen().sent, 600)
		assert.Equal(t, before+60, w.seen().writes)
	})
}

func TestAFailureIsOneWarningUntilATickSucceeds(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.put("a", "tick", "@every 1s")
		w.start()
		for _, failure := range []string{"boom", "", "boom"} {
			w.change(func(s *state) { s.failure = failure })
			w.pass(2 * time.Second)
		}
		assert.Equal(t, []int{1, 2, 3, 4, 5, 6}, w.ticksOf("tick"), "a failed tick is not repeated")
		assert.Equal(t, slices.Repeat([]string{"A tick failed, and is not repeated: boom."}, 2), w.messages("tick", reasons.TickFailed))

		w.change(func(s *state) { delete(s.triggers, "a") })
		w.refresh("a")
		w.pass(time.Minute)
		assert.Len(t, w.ticksOf("tick"), 6, "the trigger is gone")
	})
}

func TestEachTickIsSentOnceOrCountedAsMissed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(t)
			defer w.close()
			periods := rapid.SliceOfN(rapid.SampledFrom([]int{1, 2, 5, 12, 30}), 1, 4).Draw(t, "periods")
			for i, period := range periods {
				w.change(func(s *state) {
					s.takes[fmt.Sprint(i)] = rapid.SampledFrom([]time.Duration{0, 100 * time.Millisecond, 1700 * time.Millisecond}).Draw(t, "takes")
				})
				w.put(fmt.Sprint(i%2), fmt.Sprint(i), fmt.Sprintf(rapid.SampledFrom([]string{"@every %ds", "*/%d * * * * *"}).Draw(t, "form"), period))
			}
			w.start()
			mayLose, hasBeenRefused := false, false
			for _, action := range rapid.SliceOfN(rapid.SampledFrom([]string{"stop", "crash", "router", "wait"}), 0, 12).Draw(t, "actions") {
				switch {
				case action == "router":
					w.change(func(s *state) { s.routerDown = !s.routerDown })
					hasBeenRefused = true
				case w.timer == nil:
					w.start()
				case action == "stop":
					w.stop()
				case action == "crash":
					// The record hears of a refusal only in the next round.
					mayLose = mayLose || hasBeenRefused
					w.crash()
				}
				w.pass(time.Duration(rapid.IntRange(0, 20_000).Draw(t, "milliseconds")) * time.Millisecond)
			}
			w.change(func(s *state) { s.routerDown = false; clear(s.takes) })
			if w.timer == nil {
				w.start()
			}
			w.pass(2 * time.Minute)
			w.pass(now().Truncate(time.Second).Add(time.Second).Sub(now()))

			for i, period := range periods {
				sent, due := w.ticksOf(fmt.Sprint(i)), int(now().Sub(w.began).Seconds())/period
				require.IsIncreasing(t, sent)
				require.False(t, slices.ContainsFunc(sent, func(at int) bool { return at%period != 0 }), "out of phase: %v", sent)
				require.Equal(t, due*period, sent[len(sent)-1])
				if accounted := len(sent) + w.missed(fmt.Sprint(i)); mayLose {
					require.LessOrEqual(t, accounted, due)
				} else {
					require.Equal(t, due, accounted)
				}
			}
		})
	})
}
