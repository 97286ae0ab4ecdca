package ledger

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"nswatcher/internal/api/slots"
)

const (
	// MaxStarting bounds the pods that are specialized for one function at a time.
	MaxStarting = 8
	// yieldTimeout is how long a new pod waits for a router that may have an idle slot.
	yieldTimeout = 50 * time.Millisecond
	// patience is how long a call waits for a new pod before it also takes its turn at the slots of other routers.
	patience = 100 * time.Millisecond
)

// Plan is what to do next.
type Plan struct {
	// Commands must be sent in this order.
	Commands map[Router][]slots.Command
	// Start has the oldest waiting call for each further pod that is needed.
	Start []Call
	// Release lists the retired pods that no router uses any more. Each is listed once.
	Release []types.UID
	// Next is when to plan again if nothing else happens, or zero.
	Next time.Time
}

type planner struct {
	*Ledger
	Plan
	now time.Time
}

// Plan decides, and counts its commands as sent. heardFromAll is false until every router has reported to this leader.
func (l *Ledger) Plan(now time.Time, heardFromAll bool) Plan {
	p := &planner{Ledger: l, now: now}
	if !heardFromAll && slices.ContainsFunc(l.pods, func(pod *pod) bool { return pod.inherited }) {
		return p.Plan
	}
	if heardFromAll {
		p.retireIdle()
	}
	p.withdraw()
	if waiting := p.lend(); len(waiting) > 0 {
		p.findRoom(waiting)
	}
	for _, pod := range l.pods {
		if pod.retirement != inService && !pod.released && l.held(pod) == 0 && l.running(pod) == 0 {
			pod.released, p.Release = true, append(p.Release, pod.uid)
		}
	}
	return p.Plan
}

// Refuse fails the calls that have waited for at least the grace period.
func (l *Ledger) Refuse(now time.Time, grace time.Duration, cause slots.Cause) Plan {
	p := &planner{Ledger: l, now: now}
	through := map[Router]uint64{}
	for _, call := range p.waiting() {
		if due := call.Since.Add(grace); due.After(now) {
			p.planAt(due)
		} else {
			through[call.router] = call.id
		}
	}
	for router, id := range through {
		p.send(router, slots.Command{Action: slots.Refuse, Through: id, Cause: &cause})
	}
	return p.Plan
}

func (p *planner) send(router Router, command slots.Command) {
	command.Sequence = p.sequence()
	p.accounts[router].unseen = append(p.accounts[router].unseen, command)
	if p.Commands == nil {
		p.Commands = map[Router][]slots.Command{}
	}
	p.Commands[router] = append(p.Commands[router], command)
}

func (p *planner) planAt(next time.Time) {
	if p.Next.IsZero() || next.Before(p.Next) {
		p.Next = next
	}
}

// waiting lists the calls of all routers in the order of their arrival.
func (p *planner) waiting() (calls []Call) {
	for router, a := range p.accounts {
		for _, call := range a.unmet() {
			call.router = router
			calls = append(calls, call)
		}
	}
	slices.SortFunc(calls, func(a, b Call) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.router, b.router), cmp.Compare(a.id, b.id))
	})
	return calls
}

// retireIdle also retires the pods beyond a concurrency that has been lowered.
func (p *planner) retireIdle() {
	kept, isWanted := 0, len(p.waiting()) > 0
	for _, pod := range p.pods {
		// No other pod can replace a Service, so it stays if a call turns up while its slots are withdrawn.
		if pod.isService && pod.retirement == Unwanted && !pod.released {
			pod.retirement = inService
		}
		if pod.retirement != inService {
			continue
		}
		idleAt := pod.lastUsed.Add(p.Limits.IdleTimeout)
		switch {
		case kept >= p.Limits.MaxPods && p.Limits.Use == slots.OneAtATime:
			pod.retirement = Unwanted
			continue
		case p.running(pod) > 0, !pod.spent && (kept < p.Limits.RetainPods || isWanted):
		case idleAt.After(p.now):
			p.planAt(idleAt)
		default:
			pod.retirement = Unwanted
			continue
		}
		kept++
	}
	if isWanted && kept > 0 {
		p.planAt(p.now.Add(p.Limits.IdleTimeout))
	}
}

// withdraw takes back the slots of pods that are retired or gone, or that have more than a lowered requestsPerPod.
func (p *planner) withdraw() {
	for router, a := range p.accounts {
		known := sets.KeySet(a.pods)
		for _, c := range a.unseen {
			known.Insert(c.Pod)
		}
		for _, uid := range sets.List(known) {
			pod := p.find(uid)
			if !a.isDisconnected && a.kept(uid) > 0 && (pod == nil || pod.retirement != inService || p.free(pod) < 0) {
				p.send(router, slots.Command{Action: slots.Withdraw, Pod: uid})
			}
		}
	}
}

func (p *planner) free(pod *pod) int {
	if p.Limits.Use == slots.Service {
		return math.MaxInt
	}
	return p.perPod() - p.held(pod)
}

func (p *planner) perPod() int {
	if p.Limits.Use == slots.Once {
		return 1
	}
	return min(max(p.Limits.RequestsPerPod, 1), math.MaxInt32) // Its multiples must not overflow.
}

// lend gives free slots to the oldest calls, and returns the rest.
func (p *planner) lend() []Call {
	waiting := p.waiting()
	for _, pod := range p.pods {
		if !pod.isUsable() || len(waiting) == 0 || p.wouldExceedMaxPods(pod) {
			continue
		}
		served := max(min(p.free(pod), len(waiting)), 0)
		counts := map[Router]int{}
		for _, call := range waiting[:served] {
			counts[call.router]++
		}
		for router, count := range counts {
			p.send(router, slots.Command{Action: slots.Lend, Pod: pod.uid, Address: pod.address, Use: p.Limits.Use, Count: count})
			pod.lastUsed, pod.spent = p.now, p.Limits.Use == slots.Once
		}
		waiting = waiting[served:]
	}
	return waiting
}

// wouldExceedMaxPods is true for an idle pod while surplus ones are still busy, as after a change of leader.
func (p *planner) wouldExceedMaxPods(idle *pod) bool {
	if p.Limits.Use != slots.OneAtATime || len(p.pods) <= p.Limits.MaxPods || p.held(idle) > 0 {
		return false
	}
	busy := 0
	for _, pod := range p.pods {
		if pod.retirement != Outdated && p.held(pod) > 0 {
			busy++
		}
	}
	return busy >= p.Limits.MaxPods
}

// findRoom asks other routers for idle slots, then asks for pods, and then has the routers take turns.
func (p *planner) findRoom(waiting []Call) {
	room := p.roomForPods()
	if p.Limits.Use == slots.OneAtATime {
		p.tellLimit(room <= 0 && p.Starting == 0)
		if room > 0 && p.askForIdleSlots(waiting) {
			return
		}
		p.takeTurns(waiting, room <= 0)
	}
	for i := p.Starting * p.perPod(); i < len(waiting) && len(p.Start) < min(room, MaxStarting-p.Starting); i += p.perPod() {
		p.Start = append(p.Start, waiting[i])
	}
}

func (p *planner) roomForPods() int {
	if p.Limits.Use == slots.Once {
		return math.MaxInt
	}
	room := p.Limits.MaxPods - p.Starting
	for _, pod := range p.pods {
		if pod.retirement == inService || pod.retirement == Abandoned || (pod.retirement == Unwanted && p.held(pod) > 0) {
			room--
		}
	}
	return room
}

func (p *planner) tellLimit(isFull bool) {
	for router, a := range p.accounts {
		if len(a.waiting) > 0 && a.toldFull != isFull {
			command := slots.Command{Action: slots.Limit}
			if a.toldFull = isFull; isFull {
				command.Count = 1
			}
			p.send(router, command)
		}
	}
}

// spare is how many slots of usable pods a router has, less those that it has been told to give back.
func (p *planner) spare(a *account) int {
	if a.isDisconnected {
		return 0
	}
	spare := -a.owed - a.count(slots.Recall)
	for _, pod := range p.pods {
		if pod.isUsable() {
			spare += a.kept(pod.uid)
		}
	}
	return spare
}

// askForIdleSlots reports whether an answer is worth waiting for. A router is asked once for each new call.
func (p *planner) askForIdleSlots(waiting []Call) (isPending bool) {
	for router, a := range p.accounts {
		if len(a.waiting) == 0 && a.count(slots.Yield) == 0 && p.spare(a) > 0 && a.askedAt.Before(waiting[len(waiting)-1].Since) {
			a.askedAt = p.now
			p.send(router, slots.Command{Action: slots.Yield, Count: len(waiting)})
		}
		if deadline := a.askedAt.Add(yieldTimeout); a.count(slots.Yield) > 0 && deadline.After(p.now) && p.now.Sub(waiting[0].Since) < patience {
			p.planAt(deadline)
			isPending = true
		}
	}
	return isPending
}

// takeTurns recalls a slot for each call that is older than the calls which that slot's router would use it for.
func (p *planner) takeTurns(waiting []Call, isFull bool) {
	spare, recalls, returning := map[Router]int{}, map[Router]int{}, 0
	for router, a := range p.accounts {
		spare[router] = p.spare(a)
		if !a.isDisconnected {
			returning += a.owed + a.count(slots.Recall)
		}
	}
	routers, overdue := slices.Sorted(maps.Keys(spare)), 0
	for _, call := range waiting {
		if due := call.Since.Add(patience); !isFull && due.After(p.now) {
			p.planAt(due)
			break
		}
		overdue++
		other := slices.IndexFunc(routers, func(router Router) bool { return router != call.router && spare[router] > 0 })
		switch {
		case returning > 0:
			returning--
		case spare[call.router] > 0 && (other < 0 || len(p.accounts[routers[other]].waiting) > 0):
			// Its own router's next free slot is for this call.
			spare[call.router]--
		case other >= 0:
			spare[routers[other]]--
			recalls[routers[other]]++
		}
	}
	// Nobody knows whose slot is free first, so every router that has no use for its own is asked.
	for router, a := range p.accounts {
		if more := min(spare[router], overdue-recalls[router]-a.owed-a.count(slots.Recall)); more > 0 && len(a.waiting) == 0 {
			recalls[router] += more
		}
	}
	for router, count := range recalls {
		p.send(router, slots.Command{Action: slots.Recall, Count: count})
	}
}
