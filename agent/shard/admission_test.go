package shard

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

func roomFor(shards int) func(*settings.Shards) {
	return func(l *settings.Shards) { l.MemoryBudget.Set(int64(shards)*minCountedMemory + minCountedMemory/2) }
}

func isWaiting(s *Supervisor, namespace string) bool {
	return report.ReasonOf(s.Failure(namespace), "") == reasons.MemoryBudgetExhausted
}

func TestNewcomersWaitWhileThoseInUseKeepTheirShards(t *testing.T) {
	const inUse, newcomers = 40, 17
	s := supervise(t, roomFor(inUse))
	addresses := map[string]string{}
	for i := range inUse {
		name := fmt.Sprint("early-", i)
		s.Allow(tenant(name), true)
		addresses[name], _ = call(t, s, name, "/")
	}
	for i := range newcomers {
		name := fmt.Sprint("late-", i)
		s.Allow(tenant(name), true)
		assert.True(t, isWaiting(s, name), name)
	}

	smaller := settings.Default().Shards
	roomFor(inUse / 2)(&smaller)
	s.SetLimits(smaller)
	s.monitor()
	for name, address := range addresses {
		now, _ := call(t, s, name, "/")
		assert.Equal(t, address, now, "the shard of %s", name)
	}

	roomFor(inUse + 1)(&smaller)
	s.SetLimits(smaller)
	s.monitor()
	assert.False(t, isWaiting(s, "late-0"), "it has waited longest")
	assert.True(t, isWaiting(s, "late-1"))
}

func TestARestartDoesNotChangeWhoIsServed(t *testing.T) {
	s := supervise(t, roomFor(1))
	waiting := tenant("waiting")
	waiting.Status.Conditions = []corev1.NamespaceCondition{condition.False(condition.Shard(fission.Timer), reasons.MemoryBudgetExhausted, "")}
	s.Allow(waiting, true)
	s.Allow(tenant("served"), true)
	call(t, s, "served", "/")
	require.True(t, isWaiting(s, "waiting"))

	s.Stop("served")
	awaitReason(t, s, "waiting", "")
}

func TestARaisedCapBringsAShardBackAtOnce(t *testing.T) {
	s := supervise(t, defaults)
	s.Allow(tenant("greedy"), true)
	call(t, s, "greedy", "/grow")
	awaitReason(t, s, "greedy", reasons.ShardOverMemoryCap)

	raised := settings.Default().Shards
	raised.MemoryCap.Set(1 << 30)
	s.SetLimits(raised)
	require.Eventually(t, func() bool { return s.Failure("greedy") == nil }, maxRestartDelay/2, tick)
}
