package shard

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"nswatcher/internal/api/usage"
)

var (
	shardsGauge = promauto.NewGaugeVec(prometheus.GaugeOpts{Name: "nswatcher_shards", Help: "Shards that are not asleep, by state."}, []string{"state"})
	memoryGauge = promauto.NewGauge(prometheus.GaugeOpts{Name: "nswatcher_shard_memory_bytes", Help: "Memory counted against the shards' budget."})
	budgetGauge = promauto.NewGauge(prometheus.GaugeOpts{Name: "nswatcher_shard_memory_budget_bytes", Help: "The shards' memory budget."})

	restartsTotal = promauto.NewCounter(prometheus.CounterOpts{Name: "nswatcher_shard_restarts_total", Help: "Shards that ended unasked."})
	startSeconds  = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "nswatcher_shard_start_seconds", Help: "Time from a shard's start until it serves.", Buckets: prometheus.ExponentialBuckets(0.05, 2, 10),
	})
)

func (e *entry) state() usage.ShardState {
	switch {
	case e.serving != nil:
		return usage.Serving
	case e.runner == nil:
		return usage.Refused
	case e.failure != nil:
		return usage.Failing
	default:
		return usage.Starting
	}
}

// Infos lists the shards that are not asleep, by namespace.
func (s *Supervisor) Infos() []usage.Shard {
	s.mu.Lock()
	defer s.mu.Unlock()
	infos := []usage.Shard{}
	for e := range s.active {
		if e.runner == nil || !e.runner.stopping {
			infos = append(infos, usage.Shard{Namespace: e.namespace.Name, Component: s.options.Component.Name, State: e.state(), MemoryBytes: e.memory, Restarts: e.restarts})
		}
	}
	slices.SortFunc(infos, func(a, b usage.Shard) int { return cmp.Compare(a.Namespace, b.Namespace) })
	return infos
}

// MetricsAddrs maps each namespace whose shard is serving to the address of its metrics.
func (s *Supervisor) MetricsAddrs() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	addrs := map[string]string{}
	for e := range s.active {
		if e.serving != nil {
			addrs[e.namespace.Name] = e.serving.MetricsAddr
		}
	}
	return addrs
}

func (s *Supervisor) updateGauges() {
	counts := map[usage.ShardState]float64{usage.Starting: 0, usage.Serving: 0, usage.Failing: 0, usage.Refused: 0}
	for e := range s.active {
		counts[e.state()]++
	}
	for state, count := range counts {
		shardsGauge.WithLabelValues(string(state)).Set(count)
	}
	memoryGauge.Set(float64(s.used()))
	budgetGauge.Set(float64(s.budget()))
}

// Capacity is how much of the budget is used.
func (s *Supervisor) Capacity() usage.Capacity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return usage.Capacity{UsedBytes: s.used(), BudgetBytes: s.budget()}
}
