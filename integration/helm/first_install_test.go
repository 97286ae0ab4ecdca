package helm

import (
	"fmt"
	"net/http"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

func TestOnboardingBesideARunningFission(t *testing.T) {
	lab.Use(t, lab.Install{NoNswatcher: true})
	tenant := lab.NewNamespace(t)
	tenant.Label()
	early := tenant.Deploy(lab.Function{Executor: fv1.ExecutorTypeNewdeploy})
	lab.Static(t).Serve(lab.Function{}) // made later, so the router has had time to see the tenant's trigger too
	assert.Equal(t, http.StatusNotFound, lab.Get(t, early.Path).Status, "stock Fission serves a labelled namespace")
	assert.Empty(t, tenant.Get().Status.Conditions)
	refused := lab.Try(t, "nswatcher", "smoke")
	assert.Equal(t, 1, refused.ExitCode)
	assert.Contains(t, refused.Stderr, "not installed")

	answersAsStock := compareWithStock(t)

	lab.Upgrade(t, lab.Install{})
	tenant.WaitReady()

	t.Run("a sidecar's working set, less its shards, stays under 40 MB", func(t *testing.T) {
		idle := 0
		for _, pod := range lab.Pods(t, lab.FissionNamespace(), "svc") {
			if lab.SidecarOf(&pod) != nil {
				agent, used := lab.Agent(t, &pod), int64(0)
				lab.Eventually(t, pod.Name+" to get over its start", func() error {
					used = agent.WorkingSet(t)
					for _, shard := range lab.Shards(t, &pod, "") {
						used -= shard.PrivateMemory()
					}
					if used <= 0 || used >= 40e6 {
						return fmt.Errorf("it is %d bytes", used)
					}
					return nil
				})
				t.Logf("%s: working set %.1f MB, RSS %.1f MB", pod.Name, float64(used)/1e6, float64(agent.RSS())/1e6)
				idle++
			}
		}
		assert.NotZero(t, idle)
	})

	lab.WaitServed(t, early.Path, early.Code)

	t.Run("ten onboardings disturb no neighbour", func(t *testing.T) {
		static := lab.Static(t)
		neighbour, managed := static.Serve(lab.Function{}), tenant.For(t).Serve(lab.Function{})
		warmPods := func() []map[string]lab.PodState {
			return []map[string]lab.PodState{
				lab.Snapshot(t, static.Name, "functionName="+neighbour.Name),
				lab.Snapshot(t, tenant.Name, "functionName="+managed.Name),
				lab.Snapshot(t, lab.FissionNamespace(), "svc"),
			}
		}
		before := warmPods()
		for _, pods := range before {
			require.NotEmpty(t, pods)
		}
		staticCalls, managedCalls := lab.Steady(t, neighbour.Path, neighbour.Code), lab.Steady(t, managed.Path, managed.Code)

		var endpoints []lab.Endpoint
		for range 10 {
			endpoints = append(endpoints, lab.Managed(t).Deploy(lab.Function{Executor: fv1.ExecutorTypeContainer}))
		}
		for _, endpoint := range endpoints {
			lab.WaitServed(t, endpoint.Path, endpoint.Code)
		}

		staticCalls.RequireNoFailure(t)
		managedCalls.RequireNoFailure(t)
		assert.Equal(t, before, warmPods())
	})
	t.Run("requests are answered as stock Fission answered them", answersAsStock)
}
