package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/cli/health"
	"nswatcher/internal/fission"
)

// maxFailingNamed limits the functions that a namespace's row names.
const maxFailingNamed = 3

// snapshots has a Snapshot for each named namespace, or one for all under the empty name.
type snapshots map[string]*health.Snapshot

func (c *cluster) readFunctions(ctx context.Context, only []string) (snapshots, error) {
	if len(only) == 0 {
		only = []string{metav1.NamespaceAll}
	}
	all := snapshots{}
	for _, namespace := range only {
		snapshot, err := health.ReadSpecs(ctx, health.Clients{Config: c.config, Client: c.client, Metadata: c.metadata}, namespace)
		if err == nil {
			err = snapshot.ReadStates(ctx)
		}
		if err != nil {
			return nil, err
		}
		all[namespace] = snapshot
	}
	return all, nil
}

// in returns nil if the namespace's functions are unknown.
func (s snapshots) in(namespace *corev1.Namespace) []health.Function {
	snapshot := cmp.Or(s[namespace.Name], s[metav1.NamespaceAll])
	switch {
	case snapshot == nil:
		return nil
	case condition.RecordOf(namespace).ServedByFission:
		return snapshot.Functions(namespace.Name, fission.SharedPools)
	default:
		return snapshot.Functions(namespace.Name, fission.OwnPools)
	}
}

func failingCell(functions []health.Function) string {
	if functions == nil {
		return unknown
	}
	var words []string
	for _, f := range functions {
		if f.IsStopped() {
			words = append(words, f.Name+"("+f.LastFailure.Reason+")")
		}
	}
	if more := len(words) - maxFailingNamed; more > 0 {
		words = append(words[:maxFailingNamed], fmt.Sprintf("+%d", more))
	}
	return cmp.Or(printable(strings.Join(words, ",")), "<none>")
}

// functionTable lists the functions that are stopped first. It is empty if there are no functions.
func (p *printer) functionTable(rows []row) string {
	var stopped, others [][]string
	for _, r := range rows {
		for _, f := range r.Functions {
			name := f.Name
			if len(rows) > 1 {
				name = r.Name + "/" + name
			}
			cells := []string{name, string(f.State), fmt.Sprintf("%d/%d", f.ReadyPods, f.Pods), p.failureCell(f)}
			if f.IsStopped() {
				stopped = append(stopped, cells)
			} else {
				others = append(others, cells)
			}
		}
	}
	if len(stopped)+len(others) == 0 {
		return ""
	}
	header := []string{"FUNCTION", "STATE", "PODS", "LAST-FAILURE"}
	return aligned(slices.Concat([][]string{header}, stopped, others), make([]int, len(header)))
}

func (p *printer) failureCell(f health.Function) string {
	failure := f.LastFailure
	if failure == nil {
		return "<none>"
	}
	text := failure.Reason
	if !failure.Time.IsZero() {
		text += ", " + p.ago(failure.Time) + " ago"
	}
	return printable(text + ": " + failure.Message)
}
