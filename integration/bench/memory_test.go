package bench

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

func megabytes(bytes int64) float64 { return float64(bytes) / 1e6 }

// footprint is the working set, in MB, of the sidecars' containers, which hold the shards too.
type footprint struct {
	total, largestSidecar float64
	shards                int
	// parts sets the shards' private memory apart from the rest of each container.
	parts map[string]float64
}

func measureFootprint(t *testing.T) footprint {
	t.Helper()
	f := footprint{parts: map[string]float64{}}
	for _, pod := range lab.Pods(t, lab.FissionNamespace(), "svc") {
		if lab.SidecarOf(&pod) == nil {
			continue
		}
		component, workingSet, inShards := pod.Labels["svc"], megabytes(lab.Agent(t, &pod).WorkingSet(t)), 0.0
		for _, shard := range lab.Shards(t, &pod, "") {
			inShards += megabytes(shard.PrivateMemory())
			f.shards++
		}
		f.total += workingSet
		f.largestSidecar = max(f.largestSidecar, workingSet)
		f.parts[component+" shards"] += inShards
		f.parts[component+" sidecar"] += workingSet - inShards
	}
	return f
}

func memory(t *testing.T, r *result) {
	const called, idleSeconds = 20, 20
	busy, rested := r.series("200 namespaces, 20 of them called", "MB"), r.series("after the calls", "MB")
	idlePods := r.series("pods in the namespaces that nobody calls", "")
	router, failures := r.series("router's sidecar, all 200 called", "MB"), r.series("failed calls, all 200 called", "")
	on(t, "nswatcher", withNswatcher, func(t *testing.T) {
		names := createNamespaces(t, 200)
		var endpoints []lab.Endpoint
		for _, name := range names {
			endpoints = append(endpoints, lab.Existing(t, name).Deploy(lab.Function{
				Executor: fv1.ExecutorTypeNewdeploy,
				Edit:     func(f *fv1.Function) { f.Spec.IdleTimeout = new(idleSeconds) },
			}))
		}
		time.Sleep(idleSeconds * time.Second) // A function that is younger gets a pod before its first call.
		nswatcher.watch(t).onboard(names...)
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
		lab.Within(t, 5*time.Minute, "the idle pods to go", func() error {
			time.Sleep(time.Second)
			if pods := len(lab.Pods(t, metav1.NamespaceAll, "functionName")); pods > 0 {
				return fmt.Errorf("%d run", pods)
			}
			return nil
		})
		for range *repeats {
			time.Sleep(time.Second)
			rested.add(measureFootprint(t).total)
		}
		r.profile(rested.Name, "MB", measureFootprint(t).parts, 1)

		stop := callAll(t, names)
		agent := lab.Agent(t, lab.ComponentPod(t, "router"))
		for range 3 * *repeats {
			time.Sleep(3 * time.Second)
			router.add(megabytes(agent.WorkingSet(t)))
		}
		failures.add(float64(stop()))
	})
	r.atMost(busy.Name, busy.Max, 500, "MB")
	r.atMost(rested.Name, rested.Max, 250, "MB")
	r.atMost(idlePods.Name, idlePods.Max, 0, "")
	r.atMost(router.Name, router.Max, 100, "MB")
	r.atMost(failures.Name, failures.Max, 0, "")
}

// callAll gives each namespace a container function in place of its others, because two cores carry 200 pods only of
// that kind. It then calls each twice a second, until stop, which returns how many calls failed.
func callAll(t *testing.T, names []string) (stop func() int64) {
	t.Helper()
	var endpoints []lab.Endpoint
	for batch := range slices.Chunk(names, clients) {
		for _, name := range batch {
			require.NoError(t, lab.Fission.CoreV1().HTTPTriggers(name).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			require.NoError(t, lab.Fission.CoreV1().Functions(name).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			endpoints = append(endpoints, lab.Existing(t, name).Deploy(lab.Function{Executor: fv1.ExecutorTypeContainer, Edit: func(f *fv1.Function) {
				f.Spec.InvokeStrategy.ExecutionStrategy.MinScale = 1
			}}))
		}
		for _, endpoint := range endpoints[len(endpoints)-len(batch):] {
			lab.WaitServed(t, endpoint.Path, endpoint.Code)
		}
	}

	const interval = 500 * time.Millisecond
	ctx, cancel := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	var failed atomic.Int64
	for _, endpoint := range endpoints {
		calling.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(interval) {
				if lab.Answers(endpoint.Path, http.StatusOK, endpoint.Code) != nil {
					failed.Add(1)
				}
			}
		})
		time.Sleep(interval / time.Duration(len(endpoints))) // spreads the calls evenly
	}
	stop = func() int64 {
		cancel()
		calling.Wait()
		return failed.Load()
	}
	t.Cleanup(func() { stop() })
	return stop
}
