package metricsmerge

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// process serves metrics as one Fission process does after so many calls.
func process(t *testing.T, namespace string, calls float64) string {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	with := promauto.With(registry)
	with.NewCounterVec(prometheus.CounterOpts{Name: "fission_function_calls_total"}, []string{"function_namespace"}).
		WithLabelValues(namespace).Add(calls)
	with.NewSummaryVec(prometheus.SummaryOpts{Name: "http_requests_duration_seconds", Objectives: map[float64]float64{0.5: 0.05}}, []string{"path"}).
		WithLabelValues("/same \"path\"\n").Observe(calls)
	return serve(t, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP)
}

func absent() string {
	server := httptest.NewServer(http.NotFoundHandler())
	server.Close()
	return server.Listener.Addr().String()
}

func scrapeMerged(t *testing.T, container string, shards map[string]string) *httptest.ResponseRecorder {
	t.Helper()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil)
	answer := httptest.NewRecorder()
	Sources{FissionContainer: container, Shards: func() map[string]string { return shards }}.ServeHTTP(answer, request)
	return answer
}

func TestShardsStandBesideTheFissionContainerWithNoDuplicate(t *testing.T) {
	answer := scrapeMerged(t, process(t, "default", 1), map[string]string{"a": process(t, "a", 2), "b": process(t, "b", 3)})

	require.Equal(t, http.StatusOK, answer.Code)
	lines := strings.Split(answer.Body.String(), "\n")
	assert.Subset(t, lines, []string{
		`fission_function_calls_total{function_namespace="default"} 1`,
		`fission_function_calls_total{function_namespace="a",shard="a"} 2`,
		`fission_function_calls_total{function_namespace="b",shard="b"} 3`,
		`http_requests_duration_seconds{path="/same \"path\"\n",quantile="0.5"} 1`,
		`http_requests_duration_seconds{path="/same \"path\"\n",shard="a",quantile="0.5"} 2`,
		`http_requests_duration_seconds_sum{path="/same \"path\"\n",shard="b"} 3`,
	})
	assert.Equal(t, 1, strings.Count(answer.Body.String(), "# TYPE fission_function_calls_total "))
	assert.Equal(t, 1, strings.Count(answer.Body.String(), "\ngo_goroutines"), "only the Fission container's runtime metrics")
}

func TestBadShardsDoNotSpoilTheScrape(t *testing.T) {
	before := testutil.ToFloat64(shardFailures)
	answer := scrapeMerged(t, process(t, "default", 1), map[string]string{
		"good":    process(t, "good", 2),
		"dead":    absent(),
		"stuck":   serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }),
		"failing": serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }),
		"garbled": serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "fission_a 1\n{{{\n") }),
		"huge": serve(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, "fission_a{path=%q} 1\n", strings.Repeat("x", maxShardBytes))
		}),
	})

	require.Equal(t, http.StatusOK, answer.Code)
	body := answer.Body.String()
	assert.Contains(t, body, `{function_namespace="default"} 1`)
	assert.Contains(t, body, `{function_namespace="good",shard="good"} 2`)
	assert.Equal(t, strings.Count(body, `shard="good"`), strings.Count(body, `shard="`))
	assert.InDelta(t, 5, testutil.ToFloat64(shardFailures)-before, 0)
}

func TestAnAbsentFissionContainerFailsTheScrape(t *testing.T) {
	answer := scrapeMerged(t, absent(), map[string]string{"a": process(t, "a", 2)})

	assert.Equal(t, http.StatusBadGateway, answer.Code)
}

func TestShardsGetHalfOfTheScrapersTimeout(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"1": 500 * time.Millisecond, "60": maxShardTimeout, "": maxShardTimeout, "-1": maxShardTimeout, "NaN": maxShardTimeout,
	} {
		assert.Equal(t, want, shardTimeout(&http.Request{Header: http.Header{timeoutHeader: {header}}}), header)
	}
}
