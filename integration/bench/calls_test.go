package bench

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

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

// measureInTurn spreads the machine's changes of pace over all the loads.
func measureInTurn(t *testing.T, targets ...target) {
	t.Helper()
	for _, target := range targets {
		wrk(t, target.url, 16, `(\d+) requests in`) // lets the pools and the routers grow to the load
	}
	awaitQuiet(t)
	for range 2 {
		for _, target := range targets {
			target.measure(t, target.url)
		}
	}
}

type target struct {
	*load
	url string
}

// serve aims a load at a new function, through the router's Service.
func (l *load) serve(ns *lab.Namespace, executor fv1.ExecutorType) target {
	return target{l, lab.RouterURL(ns.Serve(lab.Function{Executor: executor, Edit: manyCallsAtOnce}).Path)}
}

// startBareProxy runs a plain reverse proxy to the pod, in a process of its own, and returns its URL.
func startBareProxy(t *testing.T, pod corev1.Pod) string {
	t.Helper()
	proxy := exec.CommandContext(t.Context(), "lab", "proxy", "http://"+pod.Status.PodIP+":8888")
	output, err := proxy.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, proxy.Start())
	t.Cleanup(func() { _ = proxy.Wait() }) // The end of the test's context kills it.
	var url string
	_, err = fmt.Fscanln(output, &url)
	require.NoError(t, err)
	return url
}

// warmCalls also calls the host on its moved port. That is stock's path, measured seconds and not minutes apart.
func warmCalls(t *testing.T, r *result) {
	const poolmgr, newdeploy = fv1.ExecutorTypePoolmgr, fv1.ExecutorTypeNewdeploy
	managed, managedDeployed, static := newLoad(r, "managed"), newLoad(r, "managed newdeploy"), newLoad(r, "static")
	direct, bare := newLoad(r, "past the bridge"), newLoad(r, "bare proxy")
	peer, peerDeployed, fastest := newLoad(r, "stock"), newLoad(r, "stock newdeploy"), newLoad(r, "Fission 1.27, static")
	// In this order, nswatcher is added to the stock install without emptying the cluster.
	for range *repeats {
		on(t, "tenancy", stockTenancy, func(t *testing.T) { measureInTurn(t, fastest.serve(lab.Static(t), poolmgr)) })
		on(t, "stock", stock, func(t *testing.T) {
			measureInTurn(t, peer.serve(lab.Static(t), poolmgr), peerDeployed.serve(lab.Static(t), newdeploy))
		})
		on(t, "nswatcher", withNswatcher, func(t *testing.T) {
			ns, inStatic := lab.Managed(t), lab.Static(t).Serve(lab.Function{Edit: manyCallsAtOnce})
			pooled := managed.serve(ns, poolmgr)
			pods := lab.Pods(t, ns.Name, "functionName")
			require.Len(t, pods, 1)
			host := "http://" + lab.ComponentPod(t, "router").Status.PodIP + ":8887"
			measureInTurn(t, pooled, target{bare, startBareProxy(t, pods[0])}, managedDeployed.serve(ns, newdeploy),
				target{static, lab.RouterURL(inStatic.Path)}, target{direct, host + inStatic.Path})
		})
	}
	r.ratioAtLeast(managed.throughput, peer.throughput, 5)
	r.ratioAtMost(managed.latency, peer.latency, 0.3)
	r.ratioAtLeast(managed.throughput, fastest.throughput, 1.25)
	r.ratioAtLeast(managed.throughput, bare.throughput, 0.6)
	r.ratioAtLeast(managedDeployed.throughput, peerDeployed.throughput, 3)
	r.ratioAtLeast(static.throughput, peer.throughput, 0.9)
	r.ratioAtMost(static.latency, peer.latency, 1.05)
	for _, l := range []*load{managed, managedDeployed, static, direct, bare, peer, peerDeployed, fastest} {
		r.profile("CPU for a call: "+l.name, "ms", l.cpu, l.calls)
	}
}

// shardRuntime tries settings of the Go runtime on a router shard, which takes them from the host's environment.
func shardRuntime(t *testing.T, r *result) {
	on(t, "nswatcher", withRouterShards, func(t *testing.T) {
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
			workingSet := r.series(setting.name+": working set with the sidecar", "MB")
			for range *repeats {
				used, calls := cpuMeter{}, 0.0
				used.during(func() {
					var err error
					calls, err = strconv.ParseFloat(wrk(t, lab.RouterURL(endpoint.Path), 1, `(\d+) requests in`), 64)
					require.NoError(t, err)
				})
				cpu.add(used[fissionRouter] / calls)
				shard := lab.Shards(t, lab.ComponentPod(t, "router"), ns.Name)[0]
				private.add(megabytes(shard.PrivateMemory()))
				workingSet.add(megabytes(shard.WorkingSet(t)))
			}
		}
	})
}

func wake(t *testing.T, r *result) {
	asleep, warm := r.series("call to a sleeping router shard", "ms"), r.series("warm call", "ms")
	drowsy := withRouterShards
	drowsy.Values += "shards: {sleepAfter: 2s}"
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

// manyCallsAtOnce lets one pod take all of wrk's connections, so that the proxy is what is measured.
func manyCallsAtOnce(f *fv1.Function) { f.Spec.RequestsPerPod = 1000 }
