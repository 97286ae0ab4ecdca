package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/agent/executor/ledger"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
)

const (
	// obstacleGrace is how long a call waits before it is refused. Objects that are applied together arrive in any order.
	obstacleGrace = 2 * time.Second
	// A function that does not start is tried again after firstRetry, and then ever less often.
	firstRetry, longestRetry = time.Second, 30 * time.Second
	// failureMemory is how long a failure is remembered while nobody calls. Its Event lasts as long, and may have to be cleared.
	failureMemory = time.Hour
)

// function is the state of one Function. Its tenant's lock guards it.
type function struct {
	*tenant
	id     slots.Function
	recipe recipe
	ledger *ledger.Ledger
	// pods has the ledger's pods, by their ID in it.
	pods    map[types.UID]*specializedPod
	service service
	// demand is the number of pods that it needs from its pool, which must then not go to zero.
	demand int32

	// failures counts the starts in a row that have failed. No pod is started before retryAt, and calls get refusal if it is set.
	failures int
	retryAt  time.Time
	refusal  *slots.Cause
	warnedAt time.Time
	// mustClear is true from a Warning that the function does not start until the Event FailureCleared.
	mustClear bool

	timer *time.Timer
}

func newFunction(n *tenant, id slots.Function) *function {
	f := &function{tenant: n, id: id, ledger: ledger.New(func() uint64 { return n.sequence.Add(1) }), pods: map[types.UID]*specializedPod{}}
	f.service.wantedAt = time.Now()
	return f
}

// refresh takes in what the caches say of the function and of the pods that have its label.
func (f *function) refresh(r resolver, pods []*corev1.Pod) {
	before := f.recipe.inputs
	f.recipe = recipe{}
	if object, found := f.Functions.Get(f.namespace, f.id.Name); found && object.UID == f.id.UID {
		f.recipe = r.resolve(object)
		f.ledger.Limits = f.recipe.limits(f.idle)
	}
	if f.recipe.inputs != before {
		f.recover()
		if f.recipe.inputs != "" {
			f.clearFailure("Function %s or one of its inputs has changed, so its next call tries again.")
		}
	}
	f.refreshPods(pods)
	f.refreshService(pods)
}

func (f *function) report(router ledger.Router, use slots.Report) {
	for _, reported := range use.Pods {
		if p := f.pods[reported.Pod]; p != nil && reported.Refuses {
			p.refuses = true
		}
	}
	f.ledger.Report(router, use, time.Now())
	f.plan()
}

// plan does what the ledger decides, and forgets a function of which there is nothing to remember.
func (f *function) plan() {
	now := time.Now()
	plan := f.ledger.Plan(now, f.routers.heardFromAll.Load())
	f.send(plan)
	for _, id := range plan.Release {
		if id == f.service.lent {
			f.releaseService()
		} else {
			f.releasePod(id)
		}
	}
	f.noteDemand(len(plan.Start))
	wakeTimes := []time.Time{plan.Next, f.reapUnready(now)}
	if f.recipe.function != nil && f.duty != lendOnly {
		wakeTimes = append(wakeTimes, f.warnedAt.Add(failureMemory))
	}
	if len(plan.Start) > 0 && f.duty != lendOnly {
		wakeTimes = append(wakeTimes, f.start(plan.Start, now), f.retryAt)
	}
	wakeTimes = slices.DeleteFunc(wakeTimes, func(at time.Time) bool { return !at.After(now) })
	switch {
	case len(wakeTimes) > 0:
		f.wakeAt(slices.MinFunc(wakeTimes, time.Time.Compare))
	case f.ledger.IsEmpty() && !f.service.isScaling:
		f.forget()
		if f.duty == lendOnly {
			f.podWork.Add(f.namespace) // The tenant may have nothing left to do.
		}
	}
}

func (f *function) send(plan ledger.Plan) {
	for router, commands := range plan.Commands {
		f.routers.send(router, f.id, commands)
	}
}

func (f *function) wakeAt(at time.Time) {
	if f.timer == nil {
		f.timer = time.AfterFunc(time.Until(at), func() { f.resume(func() {}) })
	} else {
		f.timer.Reset(time.Until(at))
	}
}

// resume makes a change under the lock and plans again, unless the function has been forgotten.
func (f *function) resume(change func()) {
	f.locked(func() {
		if change(); f.functions[f.id.UID] == f && f.ctx.Err() == nil {
			f.plan()
		}
	})
}

func (f *function) forget() {
	if f.timer != nil {
		f.timer.Stop()
	}
	f.warnings.Set(f.ctx, string(f.id.UID))
	delete(f.functions, f.id.UID)
}

// start gets pods for the calls, or refuses the calls if none can be had. It returns when to plan again.
func (f *function) start(calls []ledger.Call, now time.Time) time.Time {
	obstacle, grace := f.recipe.obstacle, obstacleGrace
	switch {
	case f.recipe.function == nil:
	case !f.recipe.isPooled():
		obstacle = cmp.Or(f.startService(now), obstacle)
	case f.recipe.inputs == "":
	case now.Before(f.retryAt):
		obstacle, grace = f.refusal, 0
	default:
		obstacle = f.startPods(calls)
	}
	if obstacle == nil {
		return time.Time{}
	}
	if due := calls[0].Since.Add(grace); due.After(now) {
		return due
	}
	f.warn(f.ctx, obstacle)
	if f.ledger.CanServe() {
		return time.Time{}
	}
	refusals := f.ledger.Refuse(now, grace, *obstacle)
	f.send(refusals)
	return refusals.Next
}

// warn leaves a missing Environment or Package to package onboarding, which reports it without waiting for a call.
func (f *function) warn(ctx context.Context, cause *slots.Cause) {
	if f.recipe.function != nil && cause.Reason != reasons.NotServed {
		f.warnedAt = time.Now()
		f.mustClear = f.mustClear || cause.Reason != reasons.RuntimeExited
		f.warnings.Set(ctx, string(f.id.UID), report.Warning{About: *fission.Functions.Reference(f.recipe.function), Reason: cause.Reason, Message: cause.Message})
	}
}

// clearFailure tells the commands status and check that the last Warning is over, because no object would show it once
// the function is idle. The format takes the function's name.
func (f *function) clearFailure(format string) {
	if f.mustClear && f.recipe.function != nil {
		f.mustClear, f.warnedAt = false, time.Time{}
		f.warnings.Set(f.ctx, string(f.id.UID))
		f.Reporter.Normal(f.ctx, fission.Functions.Reference(f.recipe.function), reasons.FailureCleared, fmt.Sprintf(format, f.id.Name))
	}
}

// fail backs off. A fault of one pod, or of the API server, fails no call unless it repeats.
func (f *function) fail(ctx context.Context, err error) {
	cause := &slots.Cause{Reason: report.ReasonOf(err, reasons.PodNotReached), Message: fmt.Sprintf("Function %s did not start: %v.", f.id.Name, err)}
	f.metrics.coldStartErrors.WithLabelValues(f.namespace, f.namespace, f.id.Name).Inc()
	f.warn(ctx, cause)
	if time.Now().Before(f.retryAt) {
		return // Pods that were started together count once.
	}
	f.retryAt, f.refusal = time.Now().Add(min(firstRetry<<min(f.failures, 10), longestRetry)), nil
	if f.failures++; cause.Reason != reasons.PodNotReached || f.failures > 2 {
		f.refusal = cause
	}
}

func (f *function) recover() {
	f.failures, f.retryAt, f.refusal = 0, time.Time{}, nil
}
