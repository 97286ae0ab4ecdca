// Package metricsmerge serves Fission's metrics port from the sidecar, so that Fission's existing Prometheus
// monitors also cover shards. For each scrape it scrapes the Fission container, the shards and any standbys,
// and merges the results.
package metricsmerge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"nswatcher/internal/api/names"
)

const (
	maxShardTimeout = 3 * time.Second
	maxShardBytes   = 8 << 20
	timeoutHeader   = "X-Prometheus-Scrape-Timeout-Seconds"
)

var shardFailures = promauto.NewCounter(prometheus.CounterOpts{
	Name: "nswatcher_shard_scrape_failures_total",
	Help: "Times that a shard was left out of a scrape of Fission's metrics.",
})

// A scrape is rare, and an idle connection for each shard is not worth its memory.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}

// Sources serves all metrics of the Fission container, plus the Fission metrics of the others. Addresses are host:port, and
// every field is optional. A shard that fails is left out. If the Fission container fails, so does the scrape,
// so that "up" keeps its meaning.
type Sources struct {
	FissionContainer string
	Shards           func() map[string]string
	// Standbys maps a pod's name to the address at which it serves the executor's metrics.
	Standbys func() map[string]string
	Own      prometheus.Gatherer
}

func (s Sources) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	shardCtx, cancel := context.WithTimeout(r.Context(), shardTimeout(r))
	defer cancel()
	fromShards, fromPods := make(chan prometheus.Gatherers, 1), make(chan prometheus.Gatherers, 1)
	go func() { fromShards <- scrapeAll(shardCtx, s.Shards, "namespace", addShardLabel) }()
	go func() { fromPods <- scrapeAll(shardCtx, s.Standbys, "pod", func([]*dto.MetricFamily, string) {}) }()

	var fromFission []*dto.MetricFamily
	if s.FissionContainer != "" {
		var err error
		if fromFission, err = scrape(r.Context(), s.FissionContainer, math.MaxInt64); err != nil {
			http.Error(w, "reading the metrics of Fission's container: "+err.Error(), http.StatusBadGateway)
			return
		}
	}
	all := slices.Concat(prometheus.Gatherers{staticGatherer(fromFission)}, <-fromShards)
	for _, standby := range <-fromPods {
		all = append(all, withHelpOf(fromFission, standby))
	}
	if s.Own != nil {
		all = append(all, withHelpOf(fromFission, s.Own))
	}
	promhttp.HandlerFor(all, promhttp.HandlerOpts{
		ErrorHandling:     promhttp.ContinueOnError,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		EnableOpenMetrics: true,
	}).ServeHTTP(w, r)
}

// withHelpOf copies the Fission container's help texts, because families with different help cannot be merged.
func withHelpOf(fromFission []*dto.MetricFamily, own prometheus.Gatherer) prometheus.Gatherer {
	return prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := own.Gather()
		for _, family := range families {
			if i := slices.IndexFunc(fromFission, func(f *dto.MetricFamily) bool { return f.GetName() == family.GetName() }); i >= 0 {
				family.Help = fromFission[i].Help
			}
		}
		return families, err
	})
}

// shardTimeout keeps half of the scrape's timeout for sending the response.
func shardTimeout(r *http.Request) time.Duration {
	seconds, err := strconv.ParseFloat(r.Header.Get(timeoutHeader), 64)
	if err == nil && seconds > 0 && seconds/2 < maxShardTimeout.Seconds() {
		return time.Duration(seconds / 2 * float64(time.Second))
	}
	return maxShardTimeout
}

// scrapeAll leaves out each source that fails. key says what the sources' names are, for the log.
func scrapeAll(ctx context.Context, addresses func() map[string]string, key string, label func([]*dto.MetricFamily, string)) prometheus.Gatherers {
	if addresses == nil {
		return nil
	}
	var (
		scrapes  sync.WaitGroup
		lock     sync.Mutex
		answered prometheus.Gatherers
	)
	for name, address := range addresses() {
		scrapes.Go(func() {
			families, err := scrape(ctx, address, maxShardBytes)
			if errors.Is(err, context.Canceled) {
				return // The scrape was cancelled, which is not a shard failure.
			}
			if err != nil {
				shardFailures.Inc()
				slog.WarnContext(ctx, "a shard's metrics are left out of this scrape", key, name, "error", err)
				return
			}
			families = slices.DeleteFunc(families, func(family *dto.MetricFamily) bool { return !isFissionMetric(family.GetName()) })
			label(families, name)
			lock.Lock()
			defer lock.Unlock()
			answered = append(answered, staticGatherer(families))
		})
	}
	scrapes.Wait()
	return answered
}

// isFissionMetric excludes the Go runtime's and client-go's metrics, which are most of each response.
func isFissionMetric(name string) bool {
	return strings.HasPrefix(name, "fission_") || strings.HasPrefix(name, "http_requests_")
}

// addShardLabel keeps the shards' series apart. Adding them up instead would make counters fall whenever
// one shard restarts, and quantiles cannot be added at all.
func addShardLabel(families []*dto.MetricFamily, namespace string) {
	pair := &dto.LabelPair{Name: new(names.ShardLabel), Value: &namespace}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			metric.Label = append(metric.Label, pair)
		}
	}
}

func scrape(ctx context.Context, address string, maxBytes int64) ([]*dto.MetricFamily, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", string(expfmt.NewFormat(expfmt.TypeProtoDelim)))
	if deadline, bounded := ctx.Deadline(); bounded {
		request.Header.Set(timeoutHeader, strconv.FormatFloat(time.Until(deadline).Seconds(), 'f', 3, 64))
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", address, response.Status)
	}

	var families []*dto.MetricFamily
	decoder := expfmt.NewDecoder(http.MaxBytesReader(nil, response.Body, maxBytes), expfmt.ResponseFormat(response.Header))
	for {
		family := &dto.MetricFamily{}
		if err := decoder.Decode(family); errors.Is(err, io.EOF) {
			return families, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading the answer of %s: %w", address, err)
		}
		families = append(families, family)
	}
}

func staticGatherer(families []*dto.MetricFamily) prometheus.Gatherer {
	return prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return families, nil })
}
