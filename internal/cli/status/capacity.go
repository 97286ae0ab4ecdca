package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nswatcher/internal/api/usage"
)

// maxWaitingNamed limits how many waiting namespaces the capacity line names. The table still shows all of them.
const maxWaitingNamed = 10

// capacity is the memory budget of one sidecar's shards. Its JSON form is a public API.
type capacity struct {
	Component   string `json:"component"`
	Pod         string `json:"pod"`
	BudgetBytes int64  `json:"budgetBytes"`
	UsedBytes   int64  `json:"usedBytes"`
	// FreeBytes is zero, not negative, if the running shards exceed the budget.
	FreeBytes int64 `json:"freeBytes"`
	// Waiting lists the namespaces whose shard does not fit in the budget.
	Waiting []string `json:"waiting"`
}

// capacityOf returns each sidecar's budget, sorted by component and then by least free memory.
func capacityOf(reports []sidecarReport) []capacity {
	all := []capacity{}
	for _, r := range reports {
		if r.usage == nil || r.usage.Capacity == nil {
			continue
		}
		budget, used := r.usage.Capacity.BudgetBytes, r.usage.Capacity.UsedBytes
		c := capacity{Component: r.component.Name, Pod: r.pod, BudgetBytes: budget, UsedBytes: used, FreeBytes: max(0, budget-used), Waiting: []string{}}
		for _, info := range r.shards {
			if info.State == usage.Refused {
				c.Waiting = append(c.Waiting, info.Namespace)
			}
		}
		all = append(all, c)
	}
	slices.SortFunc(all, func(a, b capacity) int {
		return cmp.Or(cmp.Compare(a.Component, b.Component), cmp.Compare(a.FreeBytes, b.FreeBytes), cmp.Compare(a.Pod, b.Pod))
	})
	return all
}

// capacityLine summarizes the budgets, or is empty if there are none. For each component that has shards, it shows the pod with the least free memory.
func capacityLine(all []capacity) string {
	var budgets, waiting []string
	for i, c := range all {
		waiting = append(waiting, c.Waiting...)
		if isFullest := i == 0 || all[i-1].Component != c.Component; isFullest && (c.UsedBytes > 0 || len(c.Waiting) > 0) {
			budgets = append(budgets, fmt.Sprintf("%s %s used, %s free", c.Component, mebibytes(c.UsedBytes), mebibytes(c.FreeBytes)))
		}
	}
	if len(budgets) == 0 {
		return ""
	}
	line := "Capacity: " + strings.Join(budgets, "; ") + ". "
	slices.Sort(waiting)
	if waiting = slices.Compact(waiting); len(waiting) == 0 {
		return line + "No namespace is waiting."
	}
	named := waiting[:min(len(waiting), maxWaitingNamed)]
	line += "Waiting: " + strings.Join(named, ", ")
	if more := len(waiting) - len(named); more > 0 {
		line += fmt.Sprintf(" and %d more", more)
	}
	return line + "."
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%dMi", (bytes+1<<19)>>20) }
