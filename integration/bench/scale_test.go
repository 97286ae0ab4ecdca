package bench

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/integration/lab"
)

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
