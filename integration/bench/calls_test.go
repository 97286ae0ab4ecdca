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

const loadSeconds = 3

type load struct {
	name                string
	throughput, latency *series
	cpu                 cpuMeter
	calls               float64
}

func newLoad(r *result, who string) *load {
	return &load{name: who, throughput: r.series(who+" throughput", "calls/s"), latency: r.series(who+" latency", "ms"), cpu: cpuMeter{}}
}

// measure takes the throughput over 16 connections, and the median latency over one.
func (l *load) measure(t *testing.T, url string) {
	t.Helper()
	l.cpu.during(func() {
		throughput, err := strconv.ParseFloat(wrk(t, url, 16, `Requests/sec:\s+(\S+)`), 64)
		require.NoError(t, err)
		l.throughput.add(throughput)
		l.calls += throughput * loadSeconds
	})
	latency, err := time.ParseDuration(wrk(t, url, 1, `\s50%\s+(\S+)`))
	require.NoError(t, err)
	l.latency.addTime(latency)
}

func wrk(t *testing.T, url string, connections int, figure string) string {
	t.Helper()
	output := lab.Run(t, "wrk", "--threads=1", "--duration="+strconv.Itoa(loadSeconds), "--latency", "--connections="+strconv.Itoa(connections), url)
	require.NotContains(t, output, "Non-2xx")
	require.NotContains(t, output, "Socket errors")
	match := regexp.MustCompile(figure).FindStringSubmatch(output)
	require.NotNil(t, match, output)
	return match[1]
}

// warmUp lets the pools and the routers grow to the load.
func warmUp(t *testing.T, endpoints ...lab.Endpoint) {
	t.Helper()
	for _, endpoint := range endpoints {
		wrk(t, lab.RouterURL(endpoint.Path), 16, `(\d+) requests in`)
	}
	awaitQuiet(t)
}

// warmCalls also calls the host on its moved port. That is stock's path, measured seconds and not minutes apart.
func warmCalls(t *testing.T, r *result) {
	static, managed, direct, peer := newLoad(r, "static"), newLoad(r, "managed"), newLoad(r, "past the bridge"), newLoad(r, "stock")
	for range *repeats {
		on(t, "nswatcher", withNswatcher, func(t *testing.T) {
			inStatic, inManaged := lab.Static(t).Serve(lab.Function{}), lab.Managed(t).Serve(lab.Function{})
			host := "http://" + lab.ComponentPod(t, "router").Status.PodIP + ":8887"
			warmUp(t, inStatic, inManaged)
			for range 2 {
				static.measure(t, lab.RouterURL(inStatic.Path))
				direct.measure(t, host+inStatic.Path)
				managed.measure(t, lab.RouterURL(inManaged.Path))
			}
		})
		on(t, "stock", stock, func(t *testing.T) {
			endpoint := lab.Static(t).Serve(lab.Function{})
			warmUp(t, endpoint)
			for range 2 {
				peer.measure(t, lab.RouterURL(endpoint.Path))
			}
		})
	}
	for _, ours := range []*load{static, managed} {
		r.ratioAtLeast(ours.throughput, peer.throughput, 0.9)
		r.ratioAtMost(ours.latency, peer.latency, 1.05)
	}
	for _, l := range []*load{static, managed, direct, peer} {
		r.profile("CPU for a call: "+l.name, "ms", l.cpu, l.calls)
	}
}

// shardRuntime tries settings of the Go runtime on a router shard, which takes them from the host's environment.
func shardRuntime(t *testing.T, r *result) {
	on(t, "nswatcher", withNswatcher, func(t *testing.T) {
		lab.Dirty(t)
		ns := lab.Managed(t)
		endpoint := ns.Serve(lab.Function{})
		for _, setting := range []struct{ name, gogc, godebug string }{
			{"as shipped", "GOGC-", "GODEBUG-"},
			{"Go's defaults", "GOGC=100", "GODEBUG=memprofilerate=524288"},
			{"GOGC=15", "GOGC=15", "GODEBUG-"},
		} {
			lab.Run(t, "kubectl", "-n", lab.FissionNamespace(), "set", "env", "deployment/router", setting.gogc, setting.godebug)
			lab.Settle(t)
			lab.WaitServed(t, endpoint.Path, endpoint.Code)
			private, cpu := r.series(setting.name+": private memory", "MB"), r.series(setting.name+": router's CPU for a call", "ms")
			for range *repeats {
				used, calls := cpuMeter{}, 0.0
				used.during(func() {
					var err error
					calls, err = strconv.ParseFloat(wrk(t, lab.RouterURL(endpoint.Path), 1, `(\d+) requests in`), 64)
					require.NoError(t, err)
				})
				cpu.add(used[fissionRouter] / calls)
				private.add(float64(lab.Shards(t, lab.ComponentPod(t, "router"), ns.Name)[0].PrivateMemory()) / 1e6)
			}
		}
	})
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
