package bench

import (
	"errors"
	"slices"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"

	"nswatcher/integration/lab"
)

// addTenants gives each a pool whose pod is not scheduled, a function and a trigger. It returns when the pods exist.
func addTenants(t *testing.T, onboarder system, count int) {
	t.Helper()
	watch := onboarder.watch(t)
	for batch := range slices.Chunk(createNamespaces(t, count), 250) {
		watch.onboard(batch...)
		for _, name := range batch {
			ns := lab.Abandoned(t, name)
			ns.Deploy(lab.Function{Environment: ns.Environment("pool", lab.Unschedulable).Name})
		}
		for _, name := range batch {
			lab.Within(t, longTimeout, "the pool of "+name, func() error {
				if len(lab.Pods(t, name, "executorType=poolmgr")) == 0 {
					return errors.New("it has no pod")
				}
				return nil
			})
		}
	}
}

// manyTenants measures what the executor's sidecar needs while its tenants make no call.
func manyTenants(count int) func(*testing.T, *result) {
	return func(t *testing.T, r *result) {
		const period = 20 * time.Second
		memory, cores := r.series("executor's sidecar", "MB"), r.series("executor's sidecar, idle", "cores")
		on(t, "nswatcher", withNswatcher, func(t *testing.T) {
			addTenants(t, nswatcher, count)
			awaitQuiet(t)
			executor, all := lab.ComponentPod(t, "executor"), cpuMeter{}
			agent := lab.Agent(t, executor)
			for range *repeats {
				idle := cpuMeter{}
				all.during(func() { idle.during(func() { time.Sleep(period) }) })
				cores.add(idle[executorSidecar] / milliseconds(period))
				memory.add(megabytes(agent.WorkingSet(t)))
			}
			r.series("executor's sidecar, peak", "MB").add(megabytes(agent.PeakRSS()))
			r.series("restarts in the executor's pod", "").add(float64(lab.Snapshot(t, executor.Namespace, "svc=executor")[executor.Name].Restarts))
			r.profile("memory", "MB", measureFootprint(t).parts, 1)
			r.profile("CPU in a second, idle", "ms", all, float64(*repeats)*period.Seconds())
		})
		r.atMost(memory.Name, memory.Max, 400, "MB")
		r.atMost(cores.Name, cores.Median, 0.05, "cores")
	}
}

// tenantMemory is what a tenant adds to all the containers in Fission's namespace.
func tenantMemory(t *testing.T, r *result) {
	const tenants = 500
	measure := func(name string, install lab.Install, onboarder system) *series {
		added := r.series(name+", for each tenant", "MB")
		on(t, name, install, func(t *testing.T) {
			before := installMemory(t)
			addTenants(t, onboarder, tenants)
			for range *repeats {
				time.Sleep(10 * time.Second)
				added.add((installMemory(t) - before) / tenants)
			}
		})
		return added
	}
	r.ratioAtMost(measure("nswatcher", withNswatcher, nswatcher), measure("Fission 1.27", stockTenancy, tenancy), 1)
}

// installMemory is the sum of the working sets, in MB.
func installMemory(t *testing.T) (total float64) {
	t.Helper()
	for _, pod := range lab.Pods(t, lab.FissionNamespace(), "") {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if container.State.Running != nil {
				total += megabytes(lab.Processes(t, &pod, container.Name)[0].WorkingSet(t))
			}
		}
	}
	return total
}

// neighbours measures one tenant's calls, and an onboarding, before and after 300 other tenants come.
func neighbours(t *testing.T, r *result) {
	empty, full := r.series("onboarding on an empty cluster", "ms"), r.series("onboarding beside 300 tenants", "ms")
	alone, beside := newLoad(r, "a tenant alone"), newLoad(r, "a tenant beside 300")
	on(t, "nswatcher", withNswatcher, func(t *testing.T) {
		function := lab.Managed(t).Serve(lab.Function{Edit: func(f *fv1.Function) {
			manyCallsAtOnce(f)
			lab.KeepConnections(f)
			f.Spec.RetainPods = 1
		}})
		nswatcher.watch(t).oneByOne(empty)
		measureInTurn(t, target{alone, lab.RouterURL(function.Path)})
		addTenants(t, nswatcher, 300)
		awaitQuiet(t)
		nswatcher.watch(t).oneByOne(full)
		measureInTurn(t, target{beside, lab.RouterURL(function.Path)})
	})
	r.ratioAtLeast(beside.throughput, alone.throughput, 0.9)
	r.ratioAtMost(full, empty, 1.25)
}
