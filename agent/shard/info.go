package shard

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"nswatcher/internal/api/usage"
)

// State is what a shard is doing.
type State string

// The states.
const (
	Asleep   State = "asleep"
	Starting State = "starting"
	Serving  State = "serving"
	Failing  State = "failing"
	Refused  State = "refused"
)

// Info describes a shard that is not asleep.
type Info struct {
	Namespace   string `json:"namespace"`
	Component   string `json:"component"`
	State       State  `json:"state"`
	MemoryBytes int64  `json:"memoryBytes"`
	Restarts    int    `json:"restarts"`
}

var (
	shardsGauge = promauto.NewGaugeVec(prometheus.GaugeOpts{Name: "nswatcher_shards", Help: "Shards that are not asleep, by state."}, []string{"state"})
	memoryGauge = promauto.NewGauge(prometheus.GaugeOpts{Name: "nswatcher_shard_memory_bytes", Help: "Memory counted against the shards' budget."})
	budgetGauge = promauto.NewGauge(prometheus.GaugeOpts{Name: "nswatcher_shard_memory_budget_bytes", Help: "The shards' memory budget."})

	restartsTotal = promauto.NewCounter(prometheus.CounterOpts{Name: "nswatcher_shard_restarts_total", Help: "Shards that ended unasked."})
	startSeconds  = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "nswatcher_shard_start_seconds", Help: "Time from a shard's start until it serves.", Buckets: prometheus.ExponentialBuckets(0.05, 2, 10),
	})
)

func (e *entry) state() State {
	switch {
	case e.serving != nil:
		return Serving
	case e.runner == nil:
		return Refused
	case e.failure != nil:
		return Failing
	default:
		return Starting
	}
}

// StateOf returns the shard's state. It is Asleep for a namespace that is not allowed a shard.
func (s *Supervisor) StateOf(namespace string) State {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[namespace]
	if _, isActive := s.active[e]; !isActive {
		return Asleep
	}
	return e.state()
}

// Infos lists the shards that are not asleep, by namespace.
func (s *Supervisor) Infos() []Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	infos := []Info{}
	for e := range s.active {
		if e.runner == nil || !e.runner.stopping {
			infos = append(infos, Info{Namespace: e.namespace.Name, Component: s.options.Component.Name, State: e.state(), MemoryBytes: e.memory, Restarts: e.restarts})
		}
	}
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.Namespace, b.Namespace) })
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
	counts := map[State]float64{Starting: 0, Serving: 0, Failing: 0, Refused: 0}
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
