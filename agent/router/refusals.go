package router

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/report"
	"nswatcher/routerbridge/routes"
)

const (
	// refusalDelay is how long a problem must last, so that a trigger applied just before its function gets no Warning.
	refusalDelay = time.Second
	// maxNamed is how many triggers fit into a condition's message, however long their names are.
	maxNamed = 3
)

// refusalReporter reports the triggers that are not served: each in a Warning, and together in the namespace's
// conditions. The next holder of the Lease reads those to learn what has already been reported.
type refusalReporter struct {
	table      *routes.Table
	namespaces *lifecycle.Namespaces
	warnings   report.Warnings
	changed    func(namespace string)

	mu sync.Mutex
	// summaries has an entry for each managed namespace. It is nil until the first review as the leader.
	summaries map[string]condition.Refusals
}

func newRefusalReporter(table *routes.Table, namespaces *lifecycle.Namespaces, reporter report.Reporter, changed func(string), reviewAfter func(time.Duration)) *refusalReporter {
	return &refusalReporter{table: table, namespaces: namespaces, changed: changed, warnings: report.Warnings{
		Reporter: reporter, Delay: refusalDelay, Remind: func(_ string, after time.Duration) { reviewAfter(after) },
	}}
}

func (n *refusalReporter) review(ctx context.Context, isLeader bool) {
	var summaries map[string]condition.Refusals
	var changed []string
	if isLeader {
		summaries = map[string]condition.Refusals{}
		for _, name := range n.table.Managed() {
			if namespace := n.namespaces.Find(name); namespace != nil {
				if summaries[name] = n.warn(ctx, namespace); !summaries[name].Equal(condition.RefusedTriggers(namespace)) {
					changed = append(changed, name)
				}
			}
		}
	}
	n.mu.Lock()
	before := n.summaries
	n.summaries = summaries
	n.mu.Unlock()
	for name := range before {
		if _, stays := summaries[name]; !stays {
			n.warnings.Set(ctx, name)
		}
	}
	for _, name := range changed {
		n.changed(name)
	}
}

// warn returns the refusals that have had their Warning.
func (n *refusalReporter) warn(ctx context.Context, namespace *corev1.Namespace) condition.Refusals {
	verdicts := slices.DeleteFunc(n.table.Verdicts(namespace.Name), func(v routes.Verdict) bool { return v.Reason == "" })
	refused := slices.DeleteFunc(slices.Clone(verdicts), func(v routes.Verdict) bool { return !v.IsRefusal() })
	if !n.isActive() {
		reported, inherited := condition.RefusedTriggers(namespace), slices.Clone(refused)
		if !reported.Equal(summarize(refused)) {
			inherited = slices.DeleteFunc(inherited, func(v routes.Verdict) bool { return !slices.Contains(reported.First, refusalOf(v)) })
		}
		n.warnings.Inherit(namespace.Name, warningsOf(inherited...)...)
	}
	recorded := sets.New(n.warnings.Set(ctx, namespace.Name, warningsOf(verdicts...)...)...)
	return summarize(slices.DeleteFunc(refused, func(v routes.Verdict) bool { return !recorded.HasAll(warningsOf(v)...) }))
}

func warningsOf(verdicts ...routes.Verdict) []report.Warning {
	warnings := make([]report.Warning, len(verdicts))
	for i, v := range verdicts {
		warnings[i] = report.Warning{About: *fission.HTTPTriggers.Reference(v.Trigger), Reason: v.Reason, Message: v.Message}
	}
	return warnings
}

func (n *refusalReporter) isActive() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.summaries != nil
}

// summary returns what has been reported. Until the first review, that is what the conditions already say.
func (n *refusalReporter) summary(namespace *corev1.Namespace) condition.Refusals {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.summaries == nil {
		return condition.RefusedTriggers(namespace)
	}
	return n.summaries[namespace.Name]
}

func refusalOf(v routes.Verdict) condition.Refusal {
	return condition.Refusal{Name: v.Trigger.Name, Reason: v.Reason}
}

func summarize(verdicts []routes.Verdict) condition.Refusals {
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
