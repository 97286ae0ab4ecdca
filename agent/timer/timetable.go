package timer

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// deadline is how late a tick may be sent.
	deadline = time.Hour
	// maxCalls bounds the running calls of one namespace, and so the memory that it can take from the others.
	maxCalls = 100
	// longestPause is the most that a refused tick waits for its next attempt.
	longestPause = 4 * time.Second
	// maxCounted bounds the work of counting missed ticks.
	maxCounted = 1000
)

// timetable knows each trigger's next tick. It does no I/O, and is not safe for concurrent use.
type timetable struct {
	tenants map[string]*tenant
	// through is the latest time at which due ticks were taken. It does not go back when a clock does.
	through time.Time
}

type tenant struct {
	entries map[types.UID]*entry
	calls   int
}

type entry struct {
	trigger
	// next is the oldest tick that has not been sent, or zero if there will be none. If it is in the past, the ticks
	// since then wait behind it: as in Fission, one trigger's calls are made in order and never overlap.
	next      time.Time
	isCalling bool
	retryAt   time.Time
}

// tick is one attempt to call a trigger's function.
type tick struct {
	trigger
	at     time.Time
	entry  *entry
	tenant *tenant
}

// miss is a run of ticks that will never be sent.
type miss struct {
	trigger
	first time.Time
	// count stops at maxCounted.
	count int
}

// resume makes the timetable that follows a record. Of the ticks that a trigger has missed, it keeps only the latest.
func resume(from record, triggers map[string][]trigger, now time.Time) (_ *timetable, missed []miss) {
	t := &timetable{tenants: map[string]*tenant{}, through: time.Unix(from.Through, 0)}
	for namespace := range triggers {
		t.set(namespace, triggers[namespace], now)
	}
	for _, tenant := range t.tenants {
		for _, e := range tenant.entries {
			e.next = e.schedule.Next(later(from.sentThrough(e.about.UID), e.since))
			missed = append(missed, e.skipToLatest(now)...)
		}
	}
	return t, missed
}

// set replaces a namespace's triggers. A new or changed schedule starts after now.
func (t *timetable) set(namespace string, triggers []trigger, now time.Time) (hasNewSchedule bool, removed []types.UID) {
	owner := t.tenants[namespace]
	if owner == nil {
		owner = &tenant{}
	}
	entries := make(map[types.UID]*entry, len(triggers))
	for _, trigger := range triggers {
		e := owner.entries[trigger.about.UID]
		if e == nil {
			e = &entry{}
		}
		if e.cron != trigger.cron {
			e.next, hasNewSchedule = trigger.schedule.Next(later(now, t.through)), true
		}
		e.trigger, entries[trigger.about.UID] = trigger, e
	}
	for uid := range owner.entries {
		if entries[uid] == nil {
			removed = append(removed, uid)
		}
	}
	owner.entries, t.tenants[namespace] = entries, owner
	if len(entries) == 0 {
		delete(t.tenants, namespace)
	}
	return hasNewSchedule, removed
}

// take returns the ticks to send now. Each must be given to finish.
func (t *timetable) take(now time.Time) (ticks []tick, missed []miss) {
	t.through = later(t.through, now)
	for _, tenant := range t.tenants {
		var due []*entry
		for _, e := range tenant.entries {
			if e.isDue(now) && now.Sub(e.next) > deadline {
				missed = append(missed, e.skipToLatest(now)...)
			}
			if e.isDue(now) {
				due = append(due, e)
			}
		}
		slices.SortFunc(due, func(a, b *entry) int { return a.next.Compare(b.next) })
		for _, e := range due[:min(len(due), maxCalls-tenant.calls)] {
			ticks = append(ticks, tick{trigger: e.trigger, at: e.next, entry: e, tenant: tenant})
			e.next, e.isCalling = e.schedule.Next(e.next), true
			tenant.calls++
		}
	}
	return ticks, missed
}

// finish ends an attempt. A refused tick is due again, after a pause that doubles each time.
func (k tick) finish(isRefused bool, now time.Time) {
	k.entry.isCalling = false
	k.tenant.calls--
	if isRefused && k.entry.cron == k.cron {
		k.entry.next, k.entry.retryAt = k.at, now.Add(min(now.Sub(k.at), longestPause))
	}
}

// wake returns when take will next have a tick, unless a call finishes or a trigger changes first. It is at most latest.
func (t *timetable) wake(latest time.Time) time.Time {
	for _, tenant := range t.tenants {
		for _, e := range tenant.entries {
			if tenant.calls < maxCalls && e.isDue(latest) {
				latest = later(e.next, e.retryAt)
			}
		}
	}
	return latest
}

// record counts a running call as sent, so a crash can cut a call but never repeats one.
func (t *timetable) record() record {
	r := record{Through: t.through.Unix(), Owed: map[string]int64{}}
	for _, tenant := range t.tenants {
		for uid, e := range tenant.entries {
			if isBy(e.next, t.through) && len(r.Owed) < maxOwed {
				r.Owed[keyOf(uid)] = e.next.Unix()
			}
		}
	}
	return r
}

func (e *entry) isDue(now time.Time) bool {
	return !e.isCalling && isBy(e.next, now) && !e.retryAt.After(now)
}

// skipToLatest drops the ticks up to now, except for the latest if that is within the deadline.
func (e *entry) skipToLatest(now time.Time) []miss {
	if !isBy(e.next, now) {
		return nil
	}
	skipped := miss{trigger: e.trigger, first: e.next}
	e.next = e.latest(later(e.next.Add(-time.Second), now.Add(-deadline)), now)
	for at := skipped.first; isBy(at, now) && !at.Equal(e.next) && skipped.count < maxCounted; at = e.schedule.Next(at) {
		skipped.count++
	}
	if skipped.count == 0 {
		return nil
	}
	return []miss{skipped}
}

// latest finds the last tick between the two times by bisection. If there is none, it returns the first tick after them.
func (e *entry) latest(after, until time.Time) time.Time {
	for until.Sub(after) > time.Second {
		if middle := after.Add(until.Sub(after) / 2); isBy(e.schedule.Next(middle), until) {
			after = middle
		} else {
			until = middle
		}
	}
	return e.schedule.Next(after)
}

// isBy reports whether a tick exists and is no later than the limit.
func isBy(tick, limit time.Time) bool { return !tick.IsZero() && !tick.After(limit) }
