package ledger

import (
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"nswatcher/internal/api/slots"
)

// TestMain fixes rapid's seed, which -rapid.seed overrides.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// simulation has real routers and a real ledger, and delivers their messages in any order that their streams allow.
type simulation struct {
	t        *rapid.T
	limits   Limits
	ledger   *Ledger
	sequence uint64
	routers  []*simulatedRouter
	// unheard has the routers that have yet to report to this leader.
	unheard        sets.Set[Router]
	pods, released []types.UID
	outdated       sets.Set[types.UID]
	// served counts the calls that each pod has had.
	served map[string]int
}

func (s *simulation) plan() {
	plan, waiting := s.ledger.Plan(time.Now(), len(s.unheard) == 0), 0
	for _, r := range s.routers {
		if waiting += len(r.heard.Waiting); r.isConnected {
			r.down = append(r.down, plan.Commands[r.id]...)
		}
	}
	require.LessOrEqual(s.t, len(plan.Start), waiting, "a pod starts only for a waiting call")
	s.ledger.Starting += len(plan.Start)
	require.LessOrEqual(s.t, s.ledger.Starting, MaxStarting)
	s.released = append(s.released, plan.Release...)
	s.pods = slices.DeleteFunc(s.pods, func(pod types.UID) bool { return slices.Contains(plan.Release, pod) })
}

func (s *simulation) addPod() {
	pod := types.UID(fmt.Sprintf("pod-%d:8888", len(s.served)))
	s.served[string(pod)], s.pods = 0, append(s.pods, pod)
	s.ledger.Starting--
	s.ledger.AddPod(pod, string(pod), false, time.Now())
	s.plan()
}

func (s *simulation) hear(r *simulatedRouter, reports []slots.Report) {
	for _, report := range reports {
		s.ledger.Report(r.id, report, time.Now())
		r.heard = report
	}
	s.plan()
}

func (s *simulation) hearNext(r *simulatedRouter) {
	if r.isConnected && len(r.up) > 0 {
		s.hear(r, <-r.up)
	}
}

func (s *simulation) disconnect(r *simulatedRouter) {
	r.disconnect()
	s.ledger.Disconnect(r.id)
}

func (s *simulation) connect(r *simulatedRouter) {
	if !r.isConnected {
		r.connect()
		s.ledger.Forget(r.id, time.Now())
		s.unheard.Delete(r.id)
		s.hear(r, <-r.up)
	}
}

// pass keeps the streams alive through a pause.
func (s *simulation) pass(duration time.Duration) {
	time.Sleep(duration)
	for _, r := range s.routers {
		r.send(nil)
	}
	s.plan()
}

func (s *simulation) crash(r *simulatedRouter) {
	s.disconnect(r)
	r.stop()
	r.start()
}

func (s *simulation) elect() {
	s.ledger, s.sequence = New(func() uint64 { s.sequence++; return s.sequence }), 0
	s.ledger.Limits = s.limits
	for _, r := range s.routers {
		s.disconnect(r)
		s.unheard.Insert(r.id)
	}
	for _, pod := range s.pods {
		s.ledger.AddPod(pod, string(pod), true, time.Now())
		if s.outdated.Has(pod) {
			s.ledger.Retire(pod, Outdated)
		}
	}
}

// check notes the calls that have got a slot, and returns how many still wait.
func (s *simulation) check() (waiting int) {
	synctest.Wait()
	busy := map[string]int{}
	for _, r := range s.routers {
		hasWaiting := false
		for _, c := range r.calls {
			if len(c.result) > 0 {
				c.loan, c.isWaiting = <-c.result, false
				s.served[c.loan.Address]++
				require.False(s.t, hasWaiting, "a router serves its calls in order")
			}
			if c.isWaiting {
				waiting, hasWaiting = waiting+1, true
				continue
			}
			require.True(s.t, slices.Contains(s.pods, types.UID(c.loan.Address)), "%s has a call, and was released", c.loan.Address)
			if !c.hasReplied {
				busy[c.loan.Address]++
			}
		}
	}
	current := 0
	for pod, count := range busy {
		require.LessOrEqual(s.t, count, s.limits.RequestsPerPod, "requestsPerPod")
		require.True(s.t, s.limits.Use != slots.Once || s.served[pod] == 1, "onceOnly")
		if s.limits.Use != slots.Once && !s.outdated.Has(types.UID(pod)) {
			current++
		}
	}
	require.LessOrEqual(s.t, current, s.limits.MaxPods, "concurrency")
	return waiting
}

// settle lets time pass and delivers messages until there are no more.
func (s *simulation) settle(duration time.Duration) {
	for _, r := range s.routers {
		s.connect(r)
	}
	s.deliverAll()
	s.pass(duration)
	s.deliverAll()
}

func (s *simulation) deliverAll() {
	for round, isQuiet := 0, false; !isQuiet; round++ {
		require.Less(s.t, round, 200, "the messages never end")
		isQuiet = true
		for _, r := range s.routers {
			isQuiet = isQuiet && len(r.up)+len(r.down) == 0
			s.hearNext(r)
			r.receive()
		}
		s.check()
	}
}

func (s *simulation) step() {
	r := s.routers[rapid.IntRange(0, len(s.routers)-1).Draw(s.t, "router")]
	switch action := rapid.SampledFrom(actions).Draw(s.t, "action"); {
	case action == "call":
		r.begin()
	case action == "advance" && len(r.calls) > 0:
		r.advance(r.calls[rapid.IntRange(0, len(r.calls)-1).Draw(s.t, "call")])
	case action == "hear":
		s.hearNext(r)
	case action == "receive":
		r.receive()
	case action == "loaded" && s.ledger.Starting > 0:
		s.addPod()
	case action == "failed" && s.ledger.Starting > 0:
		s.ledger.Starting--
		s.plan()
	case action == "gone" && len(s.released) > 0:
		s.ledger.RemovePod(s.released[0])
		s.released = s.released[1:]
		s.plan()
	case action == "outdate" && len(s.pods) > 0:
		s.outdated.Insert(s.pods[0])
		s.ledger.Retire(s.pods[0], Outdated)
		s.plan()
	case action == "tick":
		s.pass(rapid.SampledFrom([]time.Duration{time.Millisecond, 60 * time.Millisecond, s.limits.IdleTimeout}).Draw(s.t, "time"))
	case action == "break":
		s.disconnect(r)
	case action == "connect":
		s.connect(r)
	case action == "crash":
		s.crash(r)
	case action == "elect":
		s.elect()
	case action == "settle":
		s.settle(200 * time.Millisecond)
		if s.check() > 0 && s.limits.Use == slots.OneAtATime {
			for _, r := range s.routers {
				require.False(s.t, r.hasIdleSlot(), "%s has an idle slot while a call waits", r.id)
			}
		}
	}
	s.check()
}

var actions = slices.Concat(
	slices.Repeat([]string{"call", "settle", "loaded", "advance", "hear", "receive", "advance", "connect", "tick"}, 4),
	[]string{"failed", "gone", "outdate", "break", "crash", "elect"})

// drain ends every call once it has had its slot.
func (s *simulation) drain() {
	for round := 0; slices.ContainsFunc(s.routers, func(r *simulatedRouter) bool { return len(r.calls) > 0 }) || s.ledger.Starting > 0; round++ {
		require.Less(s.t, round, 200, "a call starves")
		for s.ledger.Starting > 0 {
			s.addPod()
		}
		s.settle(200 * time.Millisecond)
		for _, r := range s.routers {
			for _, c := range slices.Clone(r.calls) {
				if !c.isWaiting {
					r.advance(c)
				}
			}
		}
	}
	s.settle(slots.Heartbeat)
	for s.ledger.Starting > 0 {
		s.addPod()
	}
	s.settle(s.limits.IdleTimeout)
	require.Empty(s.t, s.pods, "every pod is released")
	for _, pod := range s.released {
		s.ledger.RemovePod(pod)
	}
	require.True(s.t, s.ledger.IsEmpty())
	for _, r := range s.routers {
		r.disconnect()
		r.connect()
		assert.Empty(s.t, <-r.up, "%s holds nothing", r.id)
	}
}

func TestRoutersAndTheLedgerKeepTheLimitsAndServeEveryCall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			s := &simulation{t: t, unheard: sets.New[Router](), outdated: sets.New[types.UID](), served: map[string]int{}, limits: Limits{
				Use:            rapid.SampledFrom([]slots.Use{slots.OneAtATime, slots.OneAtATime, slots.OneAtATime, slots.Once}).Draw(t, "use"),
				RequestsPerPod: rapid.IntRange(1, 3).Draw(t, "requestsPerPod"), MaxPods: rapid.IntRange(1, 3).Draw(t, "concurrency"), IdleTimeout: 2 * time.Second,
			}}
			for i := range rapid.IntRange(1, 4).Draw(t, "routers") {
				r := &simulatedRouter{t: t, id: Router(fmt.Sprint("router-", i))}
				s.routers = append(s.routers, r)
				r.start()
				t.Cleanup(func() { r.stop() })
			}
			s.elect()
			for range rapid.IntRange(50, 150).Draw(t, "steps") {
				s.step()
			}
			s.drain()
		})
	})
}
