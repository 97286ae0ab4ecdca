package ledger

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/slots"
)

// account is one router's use of a function.
type account struct {
	// pods, owed and waiting are from its latest report.
	pods    map[types.UID]slots.PodUse
	owed    int
	waiting []Call
	// unseen has the commands that this report does not reflect.
	unseen []slots.Command

	isDisconnected bool
	// askedAt is when it was last asked to yield idle slots.
	askedAt time.Time
	// toldFull is what the last Limit command said.
	toldFull bool
}

// Call is a call that waits for a slot.
type Call struct {
	Since       time.Time
	Traceparent string

	router Router
	id     uint64
}

func (a *account) replace(report slots.Report, now time.Time) {
	a.unseen = slices.DeleteFunc(a.unseen, func(c slots.Command) bool { return c.Sequence <= report.Seen })
	a.pods, a.owed, a.isDisconnected = make(map[types.UID]slots.PodUse, len(report.Pods)), report.Owed, false
	for _, use := range report.Pods {
		if use.Held > 0 || use.Running > 0 {
			a.pods[use.Pod] = use
		}
	}
	before := a.waiting
	a.waiting = make([]Call, len(report.Waiting))
	for i, call := range report.Waiting {
		a.waiting[i] = Call{Since: now.Add(-call.Waited), Traceparent: call.Traceparent, id: call.ID}
		// Keep the first estimate, so that the order of two routers' calls does not waver.
		if known, found := slices.BinarySearchFunc(before, call.ID, func(c Call, id uint64) int { return cmp.Compare(c.id, id) }); found {
			a.waiting[i].Since = before[known].Since
		}
	}
}

func (a *account) isEmpty() bool {
	return len(a.pods) == 0 && len(a.waiting) == 0 && len(a.unseen) == 0
}

func (a *account) count(action slots.Action) (count int) {
	for _, c := range a.unseen {
		if c.Action == action {
			count += c.Count
		}
	}
	return count
}

// held is an upper bound on the slots of a pod that the router is using.
func (a *account) held(pod types.UID) int {
	held := a.pods[pod].Held
	for _, c := range a.unseen {
		if c.Action == slots.Lend && c.Pod == pod {
			held += c.Count
		}
	}
	return held
}

// kept is how many slots of a pod the router may use again, once it has seen all commands.
func (a *account) kept(pod types.UID) int {
	kept := a.pods[pod].Kept
	for _, c := range a.unseen {
		if c.Pod == pod && c.Action == slots.Lend {
			kept += c.Count
		} else if c.Pod == pod && c.Action == slots.Withdraw {
			kept = 0
		}
	}
	return kept
}

// unmet returns the waiting calls that no unseen command will settle.
func (a *account) unmet() []Call {
	calls := a.waiting
	for _, c := range a.unseen {
		switch {
		case c.Action == slots.Lend && c.Use == slots.Service:
			return nil
		case c.Action == slots.Lend:
			calls = calls[min(c.Count, len(calls)):]
		case c.Action == slots.Refuse:
			for len(calls) > 0 && calls[0].id <= c.Through {
				calls = calls[1:]
			}
		}
	}
	return calls
}
