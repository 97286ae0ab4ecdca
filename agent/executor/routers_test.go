package executor

import (
	"maps"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/routerbridge/executorclient"
)

func TestANewLeaderTakesRecordedPodsOverAndDeletesTheOthers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(`,"concurrency":1`)
		a, b := w.addRouter(), w.addRouter()
		recorded, address := w.warm(a)
		w.leader.shutDown()
		pass(5 * time.Second)
		running := a.begin()
		require.Equal(t, address, running.address(), "a warm call needs no executor")
		waiting := b.begin()
		unrecorded, _ := w.addPoolPod(func(pod *corev1.Pod) { maps.Copy(pod.Labels, stored[corev1.Pod](w, "pods")[recorded].Labels) })
		w.addPoolPod()
		w.api.takeWrites()

		w.lead()
		pass(5 * time.Second)
		assert.True(t, waiting.isWaiting(), "the only slot is in use")
		running.end()
		assert.Equal(t, address, waiting.end())
		assert.Len(t, w.loaded(), 1)
		writes := w.api.takeWrites()
		require.Len(t, writes, 1)
		assert.Equal(t, storeKey{"pods", home, unrecorded}, writes[0].storeKey)
		assert.False(t, w.hasPod(unrecorded))
	})
}

func TestANewLeaderReplacesAPodWhoseSecretChangedMeanwhile(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.create("secrets", "key", `{}`)
		w.addFunction(`,"secrets":[{"namespace":"team","name":"key"}]`)
		pod, _ := w.warm(w.addRouter())
		w.leader.shutDown()
		w.lead()
		require.True(t, w.hasPod(pod))
		w.leader.shutDown()
		w.patch("secrets", "key", `{}`)
		w.lead()
		assert.False(t, w.hasPod(pod))
	})
}

func TestThePodsOfASilentRouterAreReplaced(t *testing.T) {
	for name, leaderChanges := range map[string]bool{"under the same leader": false, "under a new leader": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.addFunction(`,"concurrency":1`)
				silent, other := w.addRouter(), w.addRouter()
				pod, _ := w.warm(silent)
				_, address := w.addPoolPod()
				silent.cutOff()
				if leaderChanges {
					w.leader.shutDown()
					w.lead()
				}
				c := other.begin()
				pass(silenceLimit - time.Second)
				require.True(t, c.isWaiting())
				assert.Equal(t, address, c.end())
				assert.False(t, w.hasPod(pod))
			})
		})
	}
}

func TestTheSlotsOfARouterThatHasEndedAreFreeAtOnce(t *testing.T) {
	for name, end := range map[string]func(*world, *router){
		"it says goodbye": func(w *world, r *router) { r.Stop(w.t.Context()) },
		"its pod goes": func(w *world, r *router) {
			r.cutOff()
			synctest.Wait()
			w.change(http.MethodDelete, storeKey{"pods", "fission", "router-0"}, "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.addFunction(`,"concurrency":1`)
				a, b := w.addRouter(), w.addRouter()
				_, address := w.warm(a)
				end(w, a)
				c := b.begin()
				require.False(t, c.isWaiting())
				assert.Equal(t, address, c.end())
			})
		})
	}
}

func TestARouterThatConnectsAgainKeepsItsPod(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(`,"concurrency":1`)
		a, b := w.addRouter(), w.addRouter()
		_, address := w.warm(a)
		running := a.begin()
		a.SetHolder(executorclient.Holder{})
		pass(time.Second)
		waiting := b.begin()
		a.SetHolder(w.leader.holder)
		pass(2 * silenceLimit)
		require.True(t, waiting.isWaiting())
		running.end()
		assert.Equal(t, address, waiting.end())
	})
}

func TestRoutersTakeTurnsInTheOrderOfArrival(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(`,"concurrency":1`)
		routers := []*router{w.addRouter(), w.addRouter(), w.addRouter()}
		w.warm(routers[0])
		var calls []*call
		for _, i := range []int{0, 1, 0, 2, 2, 1, 0, 0, 1} {
			calls = append(calls, routers[i].begin())
			pass(time.Millisecond)
		}
		for i, c := range calls {
			require.False(t, c.isWaiting(), "call %d", i)
			for _, later := range calls[i+1:] {
				require.True(t, later.isWaiting(), "during call %d", i)
			}
			c.end()
		}
	})
}

func TestACallDoesNotWaitForABusySlotWhileAnotherIsIdle(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(`,"concurrency":1,"requestsPerPod":2`)
		busy, idle, caller := w.addRouter(), w.addRouter(), w.addRouter()
		w.warm(busy)
		busy.begin()
		idle.begin().end()
		assert.False(t, caller.begin().isWaiting())
	})
}

func TestOnlyARoutersTokenOpensAStream(t *testing.T) {
	account := fission.Router.Account()
	for name, token := range map[string]string{
		"unknown":           "nonsense",
		"another account":   "fission:fission-fetcher " + slots.Audience + " pod",
		"another namespace": home + ":" + account + " " + slots.Audience + " pod",
		"another audience":  "fission:" + account + " kubernetes pod",
		"no pod":            "fission:" + account + " " + slots.Audience,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.addFunction("")
				w.addPoolPod()
				c := w.connect(token).begin()
				pass(time.Second)
				assert.True(t, c.isWaiting())
				assert.Empty(t, w.loaded())
			})
		})
	}
}
