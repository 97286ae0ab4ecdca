package bench

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

type load struct{ throughput, latency *series }

func newLoad(r *result, who string) load {
	return load{r.series(who+" throughput", "calls/s"), r.series(who+" latency", "ms")}
}

// measure takes the throughput over 16 connections, and the median latency over one.
func (l load) measure(t *testing.T, endpoint lab.Endpoint) {
	t.Helper()
	throughput, err := strconv.ParseFloat(wrk(t, endpoint, 16, `Requests/sec:\s+(\S+)`), 64)
	require.NoError(t, err)
	l.throughput.add(throughput)
	latency, err := time.ParseDuration(wrk(t, endpoint, 1, `50%\s+(\S+)`))
	require.NoError(t, err)
	l.latency.addTime(latency)
}

func wrk(t *testing.T, endpoint lab.Endpoint, connections int, figure string) string {
	t.Helper()
	output := lab.Run(t, "wrk", "--threads=1", "--duration=3s", "--latency", "--connections="+strconv.Itoa(connections), lab.RouterURL(endpoint.Path))
	require.NotContains(t, output, "Non-2xx")
	require.NotContains(t, output, "Socket errors")
	match := regexp.MustCompile(figure).FindStringSubmatch(output)
	require.NotNil(t, match, output)
	return match[1]
}

func warmCalls(t *testing.T, r *result) {
	static, managed, peer := newLoad(r, "static"), newLoad(r, "managed"), newLoad(r, "stock")
	on(t, "nswatcher", withNswatcher, func(t *testing.T) {
		inStatic, inManaged := lab.Static(t).Serve(lab.Function{}), lab.Managed(t).Serve(lab.Function{})
		awaitQuiet(t)
		for range *repeats {
			static.measure(t, inStatic)
			managed.measure(t, inManaged)
		}
	})
	on(t, "stock", stock, func(t *testing.T) {
		endpoint := lab.Static(t).Serve(lab.Function{})
		awaitQuiet(t)
		for range *repeats {
			peer.measure(t, endpoint)
		}
	})
	for _, ours := range []load{static, managed} {
		r.ratioAtLeast(ours.throughput, peer.throughput, 0.9)
		r.ratioAtMost(ours.latency, peer.latency, 1.05)
	}
}

func wake(t *testing.T, r *result) {
	asleep, warm := r.series("call to a sleeping router shard", "ms"), r.series("warm call", "ms")
	drowsy := withNswatcher
	drowsy.Values = "shards: {sleepAfter: 2s}"
	on(t, "nswatcher", drowsy, func(t *testing.T) {
		ns, router := lab.Managed(t), lab.ComponentPod(t, "router")
		endpoint := ns.Serve(lab.Function{})
		for range 2 * *repeats {
			lab.Eventually(t, "the router shard to sleep", func() error {
				if len(lab.Shards(t, router, ns.Name)) > 0 {
					return errors.New("it runs")
				}
				return nil
			})
			for _, times := range []*series{asleep, warm} {
				start := time.Now()
				require.NoError(t, lab.Answers(endpoint.Path, http.StatusOK, endpoint.Code))
				times.addTime(time.Since(start))
			}
		}
	})
	r.atMost("cost of waking", asleep.Median-warm.Median, 300, "ms")
}
