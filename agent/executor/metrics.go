package executor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"nswatcher/internal/api/names"
)

// metrics are the series of Fission's executor, which its dashboards read.
type metrics struct {
	registry                    *prometheus.Registry
	coldStarts, coldStartErrors *prometheus.CounterVec
	running                     *prometheus.SummaryVec
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	with, ofFunction := promauto.With(registry), []string{names.ShardLabel, "function_namespace", "function_name"}
	return &metrics{
		registry:        registry,
		coldStarts:      with.NewCounterVec(prometheus.CounterOpts{Name: "fission_function_cold_starts_total", Help: "Pods that were started for a call."}, ofFunction),
		coldStartErrors: with.NewCounterVec(prometheus.CounterOpts{Name: "fission_function_cold_start_errors_total", Help: "Cold starts that failed."}, ofFunction),
		// The library's default buffers take 70 KB for each series.
		running: with.NewSummaryVec(prometheus.SummaryOpts{
			Name: "fission_function_running_seconds", Help: "Time for which a specialized pod ran.",
			Objectives: map[float64]float64{0.5: 0.05, 0.9: 0.01, 0.99: 0.001}, AgeBuckets: 2, BufCap: 8,
		}, ofFunction),
	}
}

func (m *metrics) vectors() []*prometheus.MetricVec {
	return []*prometheus.MetricVec{m.coldStarts.MetricVec, m.coldStartErrors.MetricVec, m.running.MetricVec}
}

func (m *metrics) drop(namespace, function string) {
	for _, vector := range m.vectors() {
		vector.DeleteLabelValues(namespace, namespace, function)
	}
}

// reset keeps a scrape from having a series twice, once from the last leader and once from a standby that leads now.
func (m *metrics) reset() {
	for _, vector := range m.vectors() {
		vector.Reset()
	}
}
