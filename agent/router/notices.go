package router

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/routerbridge"
)

const (
	// sweepInterval is also how long a problem must last before it is reported, so that a trigger
	// applied just before its function gets no Warning.
	sweepInterval = time.Second
	// maxWarnings limits the Warnings per namespace and sweep, so that the Event recorder does not overflow.
	maxWarnings = 20
	// maxNamed is how many triggers fit into a condition's message, however long their names are.
	maxNamed = 3
)

// refusalReporter reports the triggers that are not served: once each in an Event, and together in the namespace's
// conditions. The next holder of the Lease reads those to learn what has already been reported.
type refusalReporter struct {
	table      *routerbridge.Table
	namespaces *sidecar.Namespaces
	reporter   report.Reporter
	changed    func(namespace string)

	// problems holds what the last sweep found, true if reported. It is nil until the first sweep after acquiring the Lease.
	problems      map[problem]bool
	swept         routerbridge.Revision
	hasUnreported bool

	mu        sync.Mutex
	summaries map[string]condition.Refusals
}

type problem struct {
	trigger types.UID
	message string
}

func problemOf(v routerbridge.Verdict) problem { return problem{v.Trigger.UID, v.Message} }

func (n *refusalReporter) run(ctx context.Context, holdsLease func() bool) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if !holdsLease() {
			n.problems = nil
			n.setSummaries(nil)
		} else if n.problems == nil || n.hasUnreported || n.swept != n.table.Revision() {
			n.sweep(ctx)
		}
	}
}

func (n *refusalReporter) sweep(ctx context.Context) {
	n.swept, n.hasUnreported = n.table.Revision(), false
	problems, summaries := map[problem]bool{}, map[string]condition.Refusals{}
	var changed []string
	for _, name := range n.table.Managed() {
		namespace, _ := n.namespaces.Get(name)
		if namespace == nil {
			continue
		}
		if summary := summarize(n.warn(ctx, namespace, problems)); summary.Count > 0 {
			summaries[name] = summary
		}
		if !summaries[name].Equal(condition.RefusedTriggers(namespace)) {
			changed = append(changed, name)
		}
	}
	n.problems = problems
	n.setSummaries(summaries)
	for _, name := range changed {
		n.changed(name)
	}
}

// warn emits a Warning for each unreported problem that the last sweep also found. It returns all that are reported so far.
func (n *refusalReporter) warn(ctx context.Context, namespace *corev1.Namespace, problems map[problem]bool) (reported []routerbridge.Verdict) {
	verdicts := slices.DeleteFunc(n.table.Verdicts(namespace.Name), func(v routerbridge.Verdict) bool { return v.Reason == "" })
	var inherited condition.Refusals
	if n.problems == nil {
		inherited = condition.RefusedTriggers(namespace)
	}
	allInherited := inherited.Equal(summarize(verdicts))

	warnings := 0
	for _, v := range verdicts {
		isReported, lasted := n.problems[problemOf(v)]
		isReported = isReported || allInherited || slices.Contains(inherited.First, refusalOf(v))
		if !isReported && lasted && warnings < maxWarnings {
			n.reporter.Warning(ctx, fission.HTTPTriggers.Reference(v.Trigger), v.Reason, v.Message)
			isReported = true
			warnings++
		}
		problems[problemOf(v)], n.hasUnreported = isReported, n.hasUnreported || !isReported
		if isReported {
			reported = append(reported, v)
		}
	}
	return reported
}

func refusalOf(v routerbridge.Verdict) condition.Refusal {
	return condition.Refusal{Name: v.Trigger.Name, Reason: v.Reason}
}

func summarize(verdicts []routerbridge.Verdict) condition.Refusals {
	refusals := condition.Refusals{Count: len(verdicts), First: []condition.Refusal{}}
	for _, v := range verdicts[:min(len(verdicts), maxNamed)] {
		refusals.First = append(refusals.First, refusalOf(v))
	}
	return refusals
}

// describe words the refusals for the end of FissionRouted's message.
func describe(namespace string, refusals condition.Refusals) string {
	if refusals.Count == 0 {
		return ""
	}
	var named []string
	for _, refusal := range refusals.First {
		named = append(named, refusal.Name+" ("+refusal.Reason+")")
	}
	list := strings.Join(named, ", ")
	if more := refusals.Count - len(named); more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return " Not served: " + list + "; for the fixes run nswatcher check " + namespace + "."
}

func (n *refusalReporter) setSummaries(summaries map[string]condition.Refusals) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.summaries = summaries
}

// summary returns what has been reported. Until the first sweep, that is what the conditions already say.
func (n *refusalReporter) summary(namespace *corev1.Namespace) condition.Refusals {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.summaries == nil {
		return condition.RefusedTriggers(namespace)
	}
	return n.summaries[namespace.Name]
}
