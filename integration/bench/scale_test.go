package bench

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/integration/lab"
)

// footprint is the PSS, in MB, of everything in the sidecars' containers.
type footprint struct {
	total, largestSidecar float64
	shards                int
	parts                 map[string]float64
}

// add keeps the pages of the programs, which the kernel can take back, apart from private memory.
func (f *footprint) add(kind, program string, p lab.Process) float64 {
	all, private := float64(p.PSS())/1e6, float64(p.PrivateMemory())/1e6
	f.total += all
	f.parts[kind] += private
	f.parts["pages of "+program] += all - private
	return all
}

func measureFootprint(t *testing.T) footprint {
	t.Helper()
	f := footprint{parts: map[string]float64{}}
	for _, pod := range lab.Pods(t, lab.FissionNamespace(), "svc") {
		if !slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == lab.Sidecar }) {
			continue
		}
		f.largestSidecar = max(f.largestSidecar, f.add("sidecars", "nswatcher's binary", lab.Agent(t, &pod)))
		for _, shard := range lab.Shards(t, &pod, "") {
			f.add(pod.Labels["svc"]+" shards", "Fission's binary", shard)
			f.shards++
		}
	}
	return f
}

func memory(t *testing.T, r *result) {
	const called = 20
	busy, rested := r.series("200 namespaces, 20 of them called", "MB"), r.series("after the calls", "MB")
	idlePods := r.series("pods in the namespaces that nobody calls", "")
	drowsy := withNswatcher
	drowsy.Values = "shards: {sleepAfter: 20s}"
	on(t, "nswatcher", drowsy, func(t *testing.T) {
		names := createNamespaces(t, 200)
		nswatcher.watch(t).onboard(names...)
		var endpoints []lab.Endpoint
		for _, name := range names {
			endpoints = append(endpoints, lab.Existing(t, name).Deploy(lab.Function{
				Executor: fv1.ExecutorTypeNewdeploy,
				Edit:     func(f *fv1.Function) { f.Spec.IdleTimeout = new(20) },
			}))
		}
		var traffic []*lab.Traffic
		for _, endpoint := range endpoints[:called] {
			lab.WaitServed(t, endpoint.Path, endpoint.Code)
			traffic = append(traffic, lab.Steady(t, endpoint.Path, endpoint.Code))
		}
		for range *repeats {
			time.Sleep(3 * time.Second)
			busy.add(measureFootprint(t).total)
		}
		r.profile(busy.Name, "MB", measureFootprint(t).parts, 1)
		pods := lab.Pods(t, metav1.NamespaceAll, "functionName")
		idlePods.add(float64(len(slices.DeleteFunc(pods, func(p corev1.Pod) bool { return slices.Contains(names[:called], p.Namespace) }))))

		for _, calls := range traffic {
			calls.RequireNoFailure(t)
		}
		lab.Within(t, 5*time.Minute, "the shards to sleep", func() error {
			time.Sleep(time.Second)
			if shards := measureFootprint(t).shards; shards > 0 {
				return fmt.Errorf("%d run", shards)
			}
			return nil
		})
		for range *repeats {
			time.Sleep(time.Second)
			rested.add(measureFootprint(t).total)
		}
		r.profile(rested.Name, "MB", measureFootprint(t).parts, 1)
	})
	r.atMost(busy.Name, busy.Max, 700, "MB")
	r.atMost(rested.Name, rested.Max, 250, "MB")
	r.atMost(idlePods.Name, idlePods.Max, 0, "")
}

// scaleTo grows the number of empty managed namespaces through the sizes, which include 1000.
func scaleTo(sizes ...int) func(*testing.T, *result) {
	return func(t *testing.T, r *result) {
		var watches []float64
		shards := 0
		on(t, "nswatcher", withNswatcher, func(t *testing.T) {
			watch, have := nswatcher.watch(t), 0
			for _, size := range sizes {
				times := r.series(fmt.Sprintf("time for each namespace up to %d", size), "ms")
				cpu := cpuMeter{}
				for batch := range slices.Chunk(createNamespaces(t, size-have), max(100, (size-have) / *repeats + 1)) {
					cpu.during(func() { times.addTime(watch.onboard(batch...) / time.Duration(len(batch))) })
					awaitQuiet(t)
				}
				r.profile(fmt.Sprintf("CPU for a namespace up to %d", size), "ms", cpu, float64(size-have))
				r.series(fmt.Sprintf("largest sidecar just after reaching %d", size), "MB").add(measureFootprint(t).largestSidecar)
				time.Sleep(5 * time.Second)
				f := measureFootprint(t)
				r.series(fmt.Sprintf("largest sidecar at %d", size), "MB").add(f.largestSidecar)
				r.series(fmt.Sprintf("all sidecars at %d", size), "MB").add(f.total)
				r.Curve = append(r.Curve, point{size, times.Median, f.largestSidecar})
				have, shards, watches = size, max(shards, f.shards), append(watches, float64(lab.OpenWatches(t)))
				r.series(fmt.Sprintf("watches at %d", size), "").add(watches[len(watches)-1])
			}
		})
		thousand, last := r.Curve[slices.Index(sizes, 1000)], r.Curve[len(sizes)-1]
		r.atMost("shards", float64(shards), 0, "")
		r.atMost("watches added since the first size", watches[len(watches)-1]-watches[0], 0, "")
		r.atMost("largest sidecar at 1000", thousand.Megabytes, 60, "MB")
		if last != thousand {
			r.atMost(fmt.Sprintf("largest sidecar at %d", last.Namespaces), last.Megabytes, 200, "MB")
			r.atMost(fmt.Sprintf("time for each namespace, at %d ÷ at 1000", last.Namespaces), last.Milliseconds/thousand.Milliseconds, 1.3, "×")
		}
	}
}

// restart kills the executor's sidecar. It is back when a namespace labelled in its absence is ready,
// and the clock starts at its first request, so that the kubelet's delay does not count.
func restart(t *testing.T, r *result) {
	ours, bare, writes := r.series("restart with 1000 namespaces", "ms"), r.series("bare list", "ms"), r.series("RBAC writes", "")
	on(t, "nswatcher", withNswatcher, func(t *testing.T) {
		watch := nswatcher.watch(t)
		watch.onboard(createNamespaces(t, 1000)...)
		for _, probe := range createNamespaces(t, *repeats) {
			awaitQuiet(t)
			bare.addTime(bareList(t))

			agent := lab.Agent(t, lab.ComponentPod(t, "executor"))
			agent.Signal(t, syscall.SIGKILL)
			audit := lab.StartAudit(t)
			require.NoError(t, setLabel(t.Context(), probe, lab.ManagedLabel))
			ready := watch.await(probe)
			awaitQuiet(t)
			requests := slices.DeleteFunc(audit.Requests(), func(r lab.APIRequest) bool {
				return r.User != lab.Account(lab.FissionNamespace(), "fission-executor") || !strings.HasPrefix(r.UserAgent, "nswatcher")
			})
			require.NotEmpty(t, requests)
			ours.addTime(ready.Sub(slices.MinFunc(requests, func(a, b lab.APIRequest) int { return a.Time.Compare(b.Time) }).Time))
			rbac := audit.Writes("", "serviceaccounts", "roles", "rolebindings")
			writes.add(float64(len(slices.DeleteFunc(rbac, func(r lab.APIRequest) bool { return r.Namespace == probe }))))
			lab.Settle(t)
		}
	})
	r.ratioAtMost(ours, bare, 3)
	r.atMost("most RBAC writes", writes.Max, 0, "")
}

// bareList fetches and decodes, from the API server's cache, what the executor's sidecar keeps in its own.
func bareList(t *testing.T) time.Duration {
	t.Helper()
	config := rest.CopyConfig(lab.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	ctx, ours := t.Context(), metav1.ListOptions{ResourceVersion: "0", LabelSelector: "app.kubernetes.io/managed-by=nswatcher"}
	start := time.Now()
	_, err = client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(t, err)
	_, err = client.CoreV1().ServiceAccounts("").List(ctx, ours)
	require.NoError(t, err)
	_, err = client.RbacV1().Roles("").List(ctx, ours)
	require.NoError(t, err)
	_, err = client.RbacV1().RoleBindings("").List(ctx, ours)
	require.NoError(t, err)
	return time.Since(start)
}
