package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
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
	// flags are added to wrk's. connections is how many the throughput is taken over.
	flags       []string
	connections int
}

func newLoad(r *result, who string) *load {
	return &load{name: who, throughput: r.series(who+" throughput", "calls/s"), latency: r.series(who+" latency", "ms"), cpu: cpuMeter{}, connections: 16}
}

// posting sends a body of 1 KB with each call.
func (l *load) posting(t *testing.T) *load {
	script := filepath.Join(t.TempDir(), "post.lua")
	require.NoError(t, os.WriteFile(script, []byte(`wrk.method, wrk.body = "POST", string.rep("x", 1000)`), 0o600))
	l.flags = []string{"--script", script}
	return l
}

func (l *load) overOneConnection() *load {
	l.connections = 1
	return l
}

// measure takes the throughput, and then the median latency over one connection.
func (l *load) measure(t *testing.T, url string) {
	t.Helper()
	l.cpu.during(func() {
		throughput, err := strconv.ParseFloat(l.wrk(t, url, l.connections, `Requests/sec:\s+(\S+)`), 64)
		require.NoError(t, err)
		l.throughput.add(throughput)
		l.calls += throughput * loadSeconds
	})
	latency, err := time.ParseDuration(l.wrk(t, url, 1, `\s50%\s+(\S+)`))
	require.NoError(t, err)
	l.latency.addTime(latency)
}

func (l *load) run(t *testing.T, url string, connections int) string {
	t.Helper()
	args := []string{"wrk", "--threads=1", "--duration=" + strconv.Itoa(loadSeconds), "--latency", "--connections=" + strconv.Itoa(connections)}
	return lab.Run(t, slices.Concat(args, l.flags, []string{url})...)
}

func (l *load) wrk(t *testing.T, url string, connections int, figure string) string {
	t.Helper()
	output := l.run(t, url, connections)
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
		// This lets the pools and the routers grow to the load. A call that waits for a new pod may outlast wrk's timeout.
		target.run(t, target.url, target.connections)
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
func (l *load) serve(ns *lab.Namespace, executor fv1.ExecutorType, edits ...func(*fv1.Function)) target {
	return target{l, lab.RouterURL(ns.Serve(lab.Function{Executor: executor, Edit: func(f *fv1.Function) {
		manyCallsAtOnce(f)
		f.Spec.IdleTimeout = new(3600) // Its turn may come minutes later.
		for _, edit := range edits {
			edit(f)
		}
	}}).Path)}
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
	staticDeployed := newLoad(r, "static newdeploy")
	kept, keptDeployed := newLoad(r, "managed with keep-alive"), newLoad(r, "managed newdeploy with keep-alive")
	posts, keptPosts, peerPosts := newLoad(r, "managed POST").posting(t), newLoad(r, "managed POST with keep-alive").posting(t), newLoad(r, "stock POST").posting(t)
	keptSerial, peerSerial := newLoad(r, "managed with keep-alive, one call at a time").overOneConnection(), newLoad(r, "stock, one call at a time").overOneConnection()
	direct, bare := newLoad(r, "past the bridge"), newLoad(r, "bare proxy")
	peer, peerDeployed, fastest := newLoad(r, "stock"), newLoad(r, "stock newdeploy"), newLoad(r, "Fission 1.27, static")
	// In this order, nswatcher is added to the stock install without emptying the cluster.
	for range *repeats {
		on(t, "tenancy", stockTenancy, func(t *testing.T) { measureInTurn(t, fastest.serve(lab.Static(t), poolmgr)) })
		on(t, "stock", stock, func(t *testing.T) {
			measureInTurn(t, peer.serve(lab.Static(t), poolmgr), peerDeployed.serve(lab.Static(t), newdeploy),
				peerPosts.serve(lab.Static(t), poolmgr), peerSerial.serve(lab.Static(t), poolmgr, oneCallAtATime))
		})
		on(t, "nswatcher", withNswatcher, func(t *testing.T) {
			ns, inStatic := lab.Managed(t), lab.Static(t).Serve(lab.Function{Edit: manyCallsAtOnce})
			pooled := managed.serve(ns, poolmgr)
			pods := lab.Pods(t, ns.Name, "functionName")
			require.Len(t, pods, 1)
			host := "http://" + lab.ComponentPod(t, "router").Status.PodIP + ":8887"
			measureInTurn(t, pooled, target{bare, startBareProxy(t, pods[0])}, managedDeployed.serve(ns, newdeploy),
				kept.serve(ns, poolmgr, lab.KeepConnections), keptDeployed.serve(ns, newdeploy, lab.KeepConnections),
				posts.serve(ns, poolmgr), keptPosts.serve(ns, poolmgr, lab.KeepConnections), keptSerial.serve(ns, poolmgr, lab.KeepConnections, oneCallAtATime),
				target{static, lab.RouterURL(inStatic.Path)}, target{direct, host + inStatic.Path}, staticDeployed.serve(lab.Static(t), newdeploy))
		})
	}
	r.ratioAtLeast(managed.throughput, peer.throughput, 1)
	r.ratioAtMost(managed.latency, peer.latency, 1)
	r.ratioAtLeast(managedDeployed.throughput, peerDeployed.throughput, 1)
	r.ratioAtLeast(posts.throughput, peerPosts.throughput, 1)
	r.ratioAtLeast(kept.throughput, peer.throughput, 10)
	r.ratioAtLeast(keptPosts.throughput, peerPosts.throughput, 10)
	r.ratioAtLeast(keptSerial.throughput, peerSerial.throughput, 5)
	r.ratioAtMost(kept.latency, peer.latency, 0.3)
	r.ratioAtLeast(kept.throughput, fastest.throughput, 1.25)
	r.ratioAtLeast(kept.throughput, bare.throughput, 0.6)
	r.ratioAtLeast(keptDeployed.throughput, peerDeployed.throughput, 3)
	r.ratioAtLeast(static.throughput, peer.throughput, 1.25)
	r.ratioAtMost(static.latency, peer.latency, 1)
	r.ratioAtLeast(staticDeployed.throughput, peerDeployed.throughput, 1.25)
	r.ratioAtMost(staticDeployed.latency, peerDeployed.latency, 1)
	for _, l := range []*load{managed, managedDeployed, kept, keptDeployed, posts, keptPosts, keptSerial, static, staticDeployed, direct, bare, peer, peerDeployed, peerPosts, peerSerial, fastest} {
		r.profile("CPU for a call: "+l.name, "ms", l.cpu, l.calls)
	}
}

// manyCallsAtOnce lets one pod take all of wrk's connections, so that the proxy is what is measured.
func manyCallsAtOnce(f *fv1.Function) { f.Spec.RequestsPerPod = 1000 }

func oneCallAtATime(f *fv1.Function) { f.Spec.RequestsPerPod = 1 }
