package status

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"nswatcher/internal/api/usage"
	"nswatcher/internal/fission"
)

func using(component fission.Component, pod string, mebibytes int64) sidecarReport {
	return sidecarReport{pod: pod, component: component, usage: &usage.Report{Capacity: &usage.Capacity{UsedBytes: mebibytes << 20, BudgetBytes: 100 << 20}}}
}

func TestTheLineOnCapacityGivesEachComponentsFullestPod(t *testing.T) {
	assert.Empty(t, capacityLine(capacityOf([]sidecarReport{{component: fission.Executor, usage: &usage.Report{}}})))

	reports := []sidecarReport{using(fission.Timer, "t", 0), using(fission.Router, "r1", 30), using(fission.Router, "r2", 120), using(fission.Executor, "e", 0)}
	const budgets = "Capacity: router 120Mi used, 0Mi free. "
	assert.Equal(t, budgets+"No namespace is waiting.", capacityLine(capacityOf(reports)))

	for i := range 12 {
		waiting := usage.Shard{Namespace: "n" + strconv.FormatInt(int64(i), 16), State: usage.Refused}
		reports[1].shards, reports[2].shards = append(reports[1].shards, waiting), append(reports[2].shards, waiting)
	}
	assert.Equal(t, budgets+"Waiting: n0, n1, n2, n3, n4, n5, n6, n7, n8, n9 and 2 more.", capacityLine(capacityOf(reports)))
}
