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
	"nswatcher/internal/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/routerbridge"
)

const (
	// sweepInterval is also how long a trouble must last to be told, so that a trigger
	// applied just before its function gets no Warning.
	sweepInterval = time.Second
	// maxWarnings for each namespace and sweep keeps a flood from overflowing the Event recorder.
	maxWarnings = 20
	// maxNamed triggers, with names of any length, fit into a condition.
	maxNamed     = 3
	summaryStart = " Not served: "
)

// notices tells of the triggers that are not served: once each in an Event, and together in the
// message of FissionRouted. That message is how the next holder of the Lease knows what has been told.
type notices struct {
	table      *routerbridge.Table
	namespaces *sidecar.Namespaces
	reporter   report.Reporter
	changed    func(namespace string)

	// troubles has those of the last sweep, true if told. It is nil before a holder's first sweep.
	troubles map[trouble]bool
	swept    routerbridge.Revision
	untold   bool

	mu        sync.Mutex
	summaries map[string]string
}

type trouble struct {
	trigger types.UID
	message string
}

func troubleOf(v routerbridge.Verdict) trouble { return trouble{v.Trigger.UID, v.Message} }

func (n *notices) run(ctx context.Context, holdsLease func() bool) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if !holdsLease() {
			n.troubles = nil
			n.setSummaries(nil)
		} else if n.troubles == nil || n.untold || n.swept != n.table.Revision() {
			n.sweep(ctx)
		}
	}
}

func (n *notices) sweep(ctx context.Context) {
	n.swept, n.untold = n.table.Revision(), false
	troubles, summaries := map[trouble]bool{}, map[string]string{}
	var changed []string
	for _, name := range n.table.Managed() {
		namespace, _ := n.namespaces.Get(name)
		if namespace == nil {
			continue
		}
		if summary := summarize(name, n.tell(ctx, namespace, troubles)); summary != "" {
			summaries[name] = summary
		}
		if summaries[name] != writtenSummary(namespace) {
			changed = append(changed, name)
		}
	}
	n.troubles = troubles
	n.setSummaries(summaries)
	for _, name := range changed {
		n.changed(name)
	}
}

// tell warns of the namespace's troubles that have lasted since the last sweep, and returns all that are told.
func (n *notices) tell(ctx context.Context, namespace *corev1.Namespace, troubles map[trouble]bool) (told []routerbridge.Verdict) {
	verdicts := slices.DeleteFunc(n.table.Verdicts(namespace.Name), func(v routerbridge.Verdict) bool { return v.Reason == "" })
	var inherited string
	if n.troubles == nil {
		inherited = writtenSummary(namespace)
	}
	allInherited := inherited != "" && inherited == summarize(namespace.Name, verdicts)

	warnings := 0
	for _, v := range verdicts {
		isTold, lasted := n.troubles[troubleOf(v)]
		isTold = isTold || allInherited || strings.Contains(inherited, " "+mention(v))
		if !isTold && lasted && warnings < maxWarnings {
			n.reporter.Warning(ctx, fission.HTTPTriggers.Reference(v.Trigger), v.Reason, v.Message)
			isTold = true
			warnings++
		}
		troubles[troubleOf(v)], n.untold = isTold, n.untold || !isTold
		if isTold {
			told = append(told, v)
		}
	}
	return told
}

func mention(v routerbridge.Verdict) string { return v.Trigger.Name + " (" + v.Reason + ")" }

func summarize(namespace string, verdicts []routerbridge.Verdict) string {
	if len(verdicts) == 0 {
		return ""
	}
	var named []string
	for _, v := range verdicts[:min(len(verdicts), maxNamed)] {
		named = append(named, mention(v))
	}
	list := strings.Join(named, ", ")
	if more := len(verdicts) - len(named); more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return summaryStart + list + "; for the cures run nswatcher check " + namespace + "."
}

func writtenSummary(namespace *corev1.Namespace) string {
	message := condition.Find(namespace, condition.Routed).Message
	if start := strings.Index(message, summaryStart); start >= 0 {
		return message[start:]
	}
	return ""
}

func (n *notices) setSummaries(summaries map[string]string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.summaries = summaries
}

// summary is the end of FissionRouted's message. Until the first sweep it stays as it is written.
func (n *notices) summary(namespace *corev1.Namespace) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.summaries == nil {
		return writtenSummary(namespace)
	}
	return n.summaries[namespace.Name]
}
