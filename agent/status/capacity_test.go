package status

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"nswatcher/agent/shard"
	"nswatcher/internal/fission"
	"nswatcher/internal/usage"
)

func using(component fission.Component, pod string, mebibytes int64) answer {
	return answer{pod: pod, component: component, usage: &usage.Report{Capacity: &usage.Capacity{UsedBytes: mebibytes << 20, BudgetBytes: 100 << 20}}}
}

func TestTheLineOnCapacityGivesEachComponentsFullestPod(t *testing.T) {
	assert.Empty(t, capacityLine(capacityOf([]answer{{component: fission.Executor, usage: &usage.Report{}}})))

	answers := []answer{using(fission.Timer, "t", 0), using(fission.Router, "r1", 30), using(fission.Router, "r2", 120), using(fission.Executor, "e", 0)}
	const budgets = "Capacity: executor 0Mi used, 100Mi free; router 120Mi used, 0Mi free. "
	assert.Equal(t, budgets+"No namespace is waiting.", capacityLine(capacityOf(answers)))

	for i := range 12 {
		waiting := shard.Info{Namespace: "n" + strconv.FormatInt(int64(i), 16), State: shard.Refused}
		answers[1].shards, answers[2].shards = append(answers[1].shards, waiting), append(answers[2].shards, waiting)
	}
	assert.Equal(t, budgets+"Waiting: n0, n1, n2, n3, n4, n5, n6, n7, n8, n9 and 2 more.", capacityLine(capacityOf(answers)))
}
