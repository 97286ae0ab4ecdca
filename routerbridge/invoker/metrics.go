package invoker

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// metrics are the series of Fission's router, which its dashboards and canaries read.
type metrics struct {
	registry                *prometheus.Registry
	calls, errors, requests *prometheus.CounterVec
	overhead, duration      *prometheus.SummaryVec
	inFlight                *prometheus.GaugeVec
	deletions               deletions
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	ofCall := []string{names.ShardLabel, "function_namespace", "function_name", "path", "method", "code"}
	ofRequest := []string{names.ShardLabel, "path", "method"}
	summary := func(name, help string, labels []string) *prometheus.SummaryVec {
		// The library's default buffers take 70 KB for each series.
		return with.NewSummaryVec(prometheus.SummaryOpts{
			Name: name, Help: help, Objectives: map[float64]float64{0.5: 0.05, 0.9: 0.01, 0.99: 0.001}, AgeBuckets: 2, BufCap: 64,
		}, labels)
	}
	return &metrics{
		registry: registry,
		calls:    with.NewCounterVec(prometheus.CounterOpts{Name: "fission_function_calls_total", Help: "Calls to a function."}, ofCall),
		errors:   with.NewCounterVec(prometheus.CounterOpts{Name: "fission_function_errors_total", Help: "Calls with a status of 400 or more."}, ofCall),
		overhead: summary("fission_function_overhead_seconds", "Time until a function's reply began.", ofCall),
		requests: with.NewCounterVec(prometheus.CounterOpts{Name: "http_requests_total", Help: "Requests that matched a route."}, append(ofRequest, "code")),
		duration: summary("http_requests_duration_seconds", "Time until a request was answered in full.", ofRequest),
		inFlight: with.NewGaugeVec(prometheus.GaugeOpts{Name: "http_requests_in_flight", Help: "Requests that are being answered."}, ofRequest),
	}
}

func (m *metrics) recordCall(route Route, function, method string, status int, took time.Duration) {
	var path string
	if route.Trigger != nil {
		path = route.Trigger.Spec.Path()
	}
	m.deletions.unlessDeleted(seriesKey{namespace: route.Namespace, function: function, path: path}, time.Now().Add(-took), func() {
		labels := []string{route.Namespace, route.Namespace, function, path, methodLabel(method), strconv.Itoa(status)}
		m.calls.WithLabelValues(labels...).Inc()
		m.overhead.WithLabelValues(labels...).Observe(took.Seconds())
		if status >= http.StatusBadRequest {
			m.errors.WithLabelValues(labels...).Inc()
		}
	})
}

// methodLabel limits the label's cardinality, because a function's own path accepts any method name.
func methodLabel(method string) string {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodConnect, http.MethodOptions, http.MethodTrace:
		return method
	default:
		return "other"
	}
}

type requestInFlight struct {
	*metrics
	seriesKey
	method string
	// gauge is nil if the route was deleted just before the request began.
	gauge prometheus.Gauge
	began time.Time
}

func (m *metrics) beginRequest(route Route, method string) requestInFlight {
	r := requestInFlight{metrics: m, seriesKey: seriesKey{namespace: route.Namespace, path: route.Template}, method: methodLabel(method), began: time.Now()}
	m.deletions.unlessDeleted(r.seriesKey, r.began, func() {
		r.gauge = m.inFlight.WithLabelValues(r.namespace, r.path, r.method)
		r.gauge.Inc()
	})
	return r
}

func (r requestInFlight) end(status *int) {
	if r.gauge == nil {
		return
	}
	r.gauge.Dec()
	r.deletions.unlessDeleted(r.seriesKey, r.began, func() {
		r.duration.WithLabelValues(r.namespace, r.path, r.method).Observe(time.Since(r.began).Seconds())
		r.requests.WithLabelValues(r.namespace, r.path, r.method, strconv.Itoa(*status)).Inc()
	})
}

func (m *metrics) dropNamespace(namespace string) {
	m.deletions.add(seriesKey{namespace: namespace})
	m.drop(prometheus.Labels{names.ShardLabel: namespace})
}

func (m *metrics) dropFunction(namespace, name string) {
	m.deletions.add(seriesKey{namespace: namespace, function: name})
	m.drop(prometheus.Labels{names.ShardLabel: namespace, "function_name": name})
	m.dropPath(namespace, fission.PathOfFunction(namespace, name))
	m.dropPath(namespace, fission.PathOfFunction(namespace, name)+"/")
}

// dropTrigger keeps the series in which another trigger counts its calls, because a canary may be reading them.
func (m *metrics) dropTrigger(gone *fission.HTTPTrigger, remaining []*fission.HTTPTrigger) {
	for _, path := range pathLabels(gone) {
		if !slices.ContainsFunc(remaining, func(other *fission.HTTPTrigger) bool { return slices.Contains(pathLabels(other), path) }) {
			m.dropPath(gone.Namespace, path)
		}
	}
}

// pathLabels includes the form with a final slash, under which the requests below a prefix are counted.
func pathLabels(trigger *fission.HTTPTrigger) []string {
	switch path := trigger.Spec.Path(); {
	case path == "":
		return nil // That label value belongs to calls to /fission-function/.
	case trigger.Spec.Prefix != "" && !strings.HasSuffix(path, "/"):
		return []string{path, path + "/"}
	default:
		return []string{path}
	}
}

func (m *metrics) dropPath(namespace, path string) {
	m.deletions.add(seriesKey{namespace: namespace, path: path})
	m.drop(prometheus.Labels{names.ShardLabel: namespace, "path": path})
}

func (m *metrics) drop(labels prometheus.Labels) {
	for _, vector := range []*prometheus.MetricVec{m.calls.MetricVec, m.errors.MetricVec, m.requests.MetricVec, m.overhead.MetricVec, m.duration.MetricVec, m.inFlight.MetricVec} {
		vector.DeletePartialMatch(labels)
	}
}
