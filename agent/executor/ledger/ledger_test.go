package ledger

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/slots"
)

var start = time.Unix(1000, 0)

func newLedger(limits Limits, pods ...types.UID) *Ledger {
	var sequence uint64
	l := New(func() uint64 { sequence++; return sequence })
	l.Limits = limits
	l.Limits.IdleTimeout = time.Minute
	for _, pod := range pods {
		l.AddPod(pod, string(pod), false, start)
	}
	return l
}

// waitingFor makes a report of calls that have waited for so many milliseconds.
func waitingFor(milliseconds ...int) (report slots.Report) {
	for i, waited := range milliseconds {
		report.Waiting = append(report.Waiting, slots.Call{ID: uint64(i) + 1, Waited: time.Duration(waited) * time.Millisecond})
	}
	return report
}

func holding(pod types.UID, running int) slots.Report {
	return slots.Report{Pods: []slots.PodUse{{Pod: pod, Kept: 1, Held: 1, Running: running}}}
}

// summary leaves out the Limit commands.
func summary(plan Plan) (lines []string) {
	for _, router := range slices.Sorted(maps.Keys(plan.Commands)) {
		for _, c := range plan.Commands[router] {
			if c.Action != slots.Limit {
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s: %s %d %s", router, c.Action, c.Count, c.Pod)))
			}
		}
	}
	if len(plan.Start) > 0 {
		lines = append(lines, fmt.Sprint("start ", len(plan.Start)))
	}
	for _, pod := range plan.Release {
		lines = append(lines, "release "+string(pod))
	}
	return lines
}

func TestPlan(t *testing.T) {
	type reports = map[Router]slots.Report
	one, many, p, pq := Limits{MaxPods: 1}, Limits{MaxPods: 100}, []types.UID{"p"}, []types.UID{"p", "q"}
	for name, c := range map[string]struct {
		limits   Limits
		pods     []types.UID
		starting int
		reports  reports
		after    time.Duration
		want     []string
	}{
		"nothing starts without a call":       {limits: many},
		"a pod starts for each call":          {limits: many, reports: reports{"a": waitingFor(0, 0), "b": waitingFor(0)}, want: []string{"start 3"}},
		"calls share a pod":                   {limits: Limits{MaxPods: 9, RequestsPerPod: 2}, reports: reports{"a": waitingFor(0, 0, 0)}, want: []string{"start 2"}},
		"starting pods count":                 {limits: Limits{MaxPods: 2}, starting: 1, reports: reports{"a": waitingFor(0, 0, 0)}, want: []string{"start 1"}},
		"starts are bounded":                  {limits: many, starting: 2, reports: reports{"a": waitingFor(make([]int, 50)...)}, want: []string{"start 6"}},
		"a huge requestsPerPod":               {limits: Limits{MaxPods: 9, RequestsPerPod: math.MaxInt}, starting: 2, reports: reports{"a": waitingFor(0)}},
		"the oldest call is first":            {limits: one, pods: p, reports: reports{"a": waitingFor(1), "b": waitingFor(2)}, want: []string{"b: lend 1 p", "b: recall 1"}},
		"an idle slot comes before a new pod": {limits: many, pods: p, reports: reports{"a": holding("p", 0), "b": waitingFor(0)}, want: []string{"a: yield 1"}},
		"a slot is recalled at the limit":     {limits: one, pods: p, reports: reports{"a": holding("p", 1), "b": waitingFor(0)}, want: []string{"a: recall 1"}},
		"every router without waiting calls is asked": {
			limits: Limits{MaxPods: 2}, pods: pq, reports: reports{"a": holding("p", 1), "b": holding("q", 0), "c": waitingFor(0)}, want: []string{"a: recall 1", "b: recall 1"},
		},
		"a pod that is gone is withdrawn":             {limits: one, reports: reports{"a": holding("p", 0)}, want: []string{"a: withdraw 0 p"}},
		"a lowered requestsPerPod":                    {limits: one, pods: p, reports: reports{"a": holding("p", 0), "b": holding("p", 0)}, want: []string{"a: withdraw 0 p", "b: withdraw 0 p"}},
		"a lowered concurrency":                       {limits: one, pods: pq, want: []string{"release q"}},
		"an idle pod is withdrawn before its release": {limits: one, pods: p, reports: reports{"a": holding("p", 0)}, after: time.Minute, want: []string{"a: withdraw 0 p"}},
		"a running call keeps its pod":                {limits: one, pods: p, reports: reports{"a": holding("p", 1)}, after: time.Hour},
		"retained pods stay":                          {limits: Limits{MaxPods: 9, RetainPods: 1}, pods: pq, after: time.Hour, want: []string{"release q"}},
		"onceOnly ignores both limits": {
			limits: Limits{Use: slots.Once, MaxPods: 1, RequestsPerPod: 5}, pods: p, reports: reports{"a": waitingFor(0, 0, 0)}, want: []string{"a: lend 1 p", "start 2"},
		},
		"a Service takes every call": {
			limits: Limits{Use: slots.Service, MaxPods: 1}, pods: p, reports: reports{"a": waitingFor(0, 0), "b": waitingFor(0)}, want: []string{"a: lend 2 p", "b: lend 1 p"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger(c.limits, c.pods...)
			l.Starting = c.starting
			for router, report := range c.reports {
				l.Report(router, report, start)
			}
			plan := l.Plan(start.Add(c.after), true)
			assert.Equal(t, c.want, summary(plan))
			l.Starting += len(plan.Start)
			assert.Empty(t, summary(l.Plan(start.Add(c.after), true)), "nothing is done twice")
		})
	}
}

func TestAnInheritedPodWaitsForTheRollCall(t *testing.T) {
	l := newLedger(Limits{MaxPods: 9})
	l.AddPod("p", "p", true, start)
	l.Report("a", waitingFor(0), start)
	assert.Empty(t, summary(l.Plan(start, false)))
	assert.Equal(t, []string{"a: lend 1 p"}, summary(l.Plan(start, true)))
}

func TestARouterThatDoesNotYieldDelaysANewPodOnlyBriefly(t *testing.T) {
	l := newLedger(Limits{MaxPods: 9}, "p")
	l.Report("a", holding("p", 0), start)
	l.Report("b", waitingFor(0), start)
	next := l.Plan(start, true).Next
	assert.Equal(t, start.Add(yieldTimeout), next)
	assert.Equal(t, []string{"start 1"}, summary(l.Plan(next, true)))
}

func TestAnAbandonedPodCountsUntilItIsGone(t *testing.T) {
	l := newLedger(Limits{MaxPods: 1}, "p")
	l.Report("a", holding("p", 0), start)
	l.Disconnect("a")
	l.Report("b", waitingFor(0), start)
	assert.Empty(t, summary(l.Plan(start, true)))
	assert.Equal(t, []types.UID{"p"}, l.Abandon("a", start))
	assert.Equal(t, []string{"release p"}, summary(l.Plan(start, true)))
	l.RemovePod("p")
	assert.Equal(t, []string{"start 1"}, summary(l.Plan(start, true)))
}

func TestAServiceThatIsCalledWhileItIsWithdrawnStays(t *testing.T) {
	l, idle := newLedger(Limits{Use: slots.Service, MaxPods: 1}, "p"), start.Add(time.Minute)
	l.Report("a", holding("p", 0), start)
	require.Equal(t, []string{"a: withdraw 0 p"}, summary(l.Plan(idle, true)))
	report := waitingFor(0)
	report.Seen, report.Pods = 1, []slots.PodUse{{Pod: "p", Held: 1, Running: 1, Used: true}}
	l.Report("a", report, idle)
	assert.Equal(t, []string{"a: lend 1 p"}, summary(l.Plan(idle, true)))
}

func TestOnlyTheCallsThatHaveHadTheirGraceAreRefused(t *testing.T) {
	l := newLedger(Limits{MaxPods: 1})
	l.Report("a", waitingFor(3000, 2000, 500), start)
	plan := l.Refuse(start, 2*time.Second, slots.Cause{})
	require.Len(t, plan.Commands["a"], 1)
	assert.EqualValues(t, 2, plan.Commands["a"][0].Through)
	assert.Equal(t, start.Add(1500*time.Millisecond), plan.Next)
	assert.Empty(t, l.Refuse(start, 2*time.Second, slots.Cause{}).Commands)
}

func TestAnIdlePodIsNotLentWhileASurplusOneIsBusy(t *testing.T) {
	l := newLedger(Limits{MaxPods: 1}, "idle", "busy")
	l.Report("a", holding("busy", 1), start)
	l.Report("b", waitingFor(0), start)
	assert.Equal(t, []string{"a: withdraw 0 busy"}, summary(l.Plan(start, true)))
	l.Report("a", slots.Report{Seen: math.MaxUint64}, start)
	assert.Equal(t, []string{"b: lend 1 idle", "release busy"}, summary(l.Plan(start, true)))
}
