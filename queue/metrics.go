package queue

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/util/workqueue"
)

var (
	depth      = gauge("depth", "Names waiting for a worker.")
	unfinished = gauge("unfinished_work_seconds", "Time spent so far on the work in progress.")
	longest    = gauge("longest_running_seconds", "Time spent so far on the oldest work in progress.")
	adds       = counter("adds_total", "Names added.")
	delayed    = counter("retries_total", "Names added with a delay.")
	waited     = histogram("wait_seconds", "Time that a name waited for a worker.")
	worked     = histogram("work_seconds", "Time that a worker spent on a name.")
)

const (
	metricPrefix = "nswatcher_queue_"
	laneLabel    = "queue"
)

func gauge(name, help string) *prometheus.GaugeVec {
	return promauto.NewGaugeVec(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, []string{laneLabel})
}

func counter(name, help string) *prometheus.CounterVec {
	return promauto.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, []string{laneLabel})
}

func histogram(name, help string) *prometheus.HistogramVec {
	options := prometheus.HistogramOpts{Name: metricPrefix + name, Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 4, 9)}
	return promauto.NewHistogramVec(options, []string{laneLabel})
}

// metrics is the workqueue.MetricsProvider.
type metrics struct{}

func (metrics) NewDepthMetric(lane string) workqueue.GaugeMetric { return depth.WithLabelValues(lane) }

func (metrics) NewAddsMetric(lane string) workqueue.CounterMetric { return adds.WithLabelValues(lane) }

func (metrics) NewRetriesMetric(lane string) workqueue.CounterMetric {
	return delayed.WithLabelValues(lane)
}

func (metrics) NewLatencyMetric(lane string) workqueue.HistogramMetric {
	return waited.WithLabelValues(lane)
}

func (metrics) NewWorkDurationMetric(lane string) workqueue.HistogramMetric {
	return worked.WithLabelValues(lane)
}

func (metrics) NewUnfinishedWorkSecondsMetric(lane string) workqueue.SettableGaugeMetric {
	return unfinished.WithLabelValues(lane)
}

func (metrics) NewLongestRunningProcessorSecondsMetric(lane string) workqueue.SettableGaugeMetric {
	return longest.WithLabelValues(lane)
}
