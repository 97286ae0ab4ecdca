package integration

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

// faultKill kills the sidecars of the components, and with them their shards.
func faultKill(t *testing.T, components ...string) {
	t.Helper()
	for _, component := range components {
		pod := lab.ComponentPod(t, component)
		processes := lab.Processes(t, pod, lab.Sidecar)
		lab.Agent(t, pod).Signal(t, syscall.SIGKILL)
		lab.Eventually(t, "no process is left behind", func() error {
			if i := slices.IndexFunc(processes, lab.Process.Alive); i >= 0 {
				return fmt.Errorf("%v lives on", processes[i].Args)
			}
			return nil
		})
	}
}

// faultRecovered waits until the sidecars show, by onboarding a namespace, that they are back at work.
func faultRecovered(t *testing.T) { t.Helper(); lab.Managed(t) }

// faultScene is a tenant with a warm function, beside a static one whose pods nothing may touch.
type faultScene struct {
	tenant          *lab.Namespace
	managed, static lab.Endpoint
}

func newFaultScene(t *testing.T) faultScene {
	t.Helper()
	lab.Use(t, lab.Install{})
	scene := faultScene{tenant: lab.Managed(t), static: lab.Static(t).Serve(lab.Function{})}
	scene.managed = scene.tenant.Serve(lab.Function{})
	lifeOneExecutor(t, scene.tenant.Name)
	return scene
}

func (s faultScene) waitServed(t *testing.T) {
	t.Helper()
	s.tenant.For(t).WaitReady()
	lab.WaitServed(t, s.managed.Path, s.managed.Code)
	lab.WaitServed(t, s.static.Path, s.static.Code)
}

func TestAKilledOrPanickingShardIsRestartedAndHurtsNoNeighbour(t *testing.T) {
	lab.Parallel(t)
	victim, neighbour := lab.Managed(t), lab.Managed(t)
	function, neighbours := victim.Serve(lab.Function{}), neighbour.Serve(lab.Function{})
	warm := lab.Snapshot(t, neighbour.Name, lifeWarm)
	traffic := lab.Steady(t, neighbours.Path, neighbours.Code)
	lifeOneExecutor(t, victim.Name)

	// The Go runtime ends on SIGABRT as on a panic: with its stacks and exit status 2.
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGABRT} {
		shards := lab.Shards(t, lab.ComponentPod(t, "executor"), victim.Name)
		require.Len(t, shards, 1)
		shards[0].Signal(t, signal)
		victim.WaitEvent("ShardFailed", "The executor shard")
		victim.Serve(lab.Function{Code: "a cold start"})
		victim.WaitReady()
		lab.WaitServed(t, function.Path, function.Code)
		assert.False(t, shards[0].Alive())
	}
	traffic.RequireNoFailure(t)
	assert.Equal(t, warm, lab.Snapshot(t, neighbour.Name, lifeWarm))
}

func TestSidecarsKilledAtTheWorstMoments(t *testing.T) {
	scene := newFaultScene(t)
	complete := lifeComplete(t, scene.tenant)
	staticPods := lab.Snapshot(t, lab.StaticNamespace, "functionName="+scene.static.Name)
	require.NotEmpty(t, staticPods)
	traffic := lab.Steady(t, scene.managed.Path, scene.managed.Code)

	t.Run("in the middle of provisioning and of offboarding", func(t *testing.T) {
		coming, going, unseen := lab.NewNamespace(t), lab.Managed(t), lab.Managed(t)
		provisioning, letProvision := lifeHang(t, coming, admissionregistrationv1.Create)
		offboarding, letOffboard := lifeHang(t, going, admissionregistrationv1.Delete)
		going.Unlabel()
		lifeAwait(t, "offboarding is under way", offboarding)
		coming.Label()
		lifeAwait(t, "provisioning is under way", provisioning)

		// A stopped process sees nothing, so this label goes while the sidecars are down.
		for _, component := range []string{"executor", "router"} {
			lab.Agent(t, lab.ComponentPod(t, component)).Signal(t, syscall.SIGSTOP)
		}
		unseen.Unlabel()
		faultKill(t, "executor", "router")
		assert.NotEqual(t, corev1.ConditionTrue, coming.Condition(lab.Ready).Status)
		letProvision()
		letOffboard()

		coming.WaitReady()
		require.NoError(t, lifeHas(t.Context(), coming.Name, complete))
		lifeWaitClean(t, going)
		lifeWaitClean(t, unseen)
		scene.waitServed(t)
	})

	t.Run("a restart with nothing changed writes no RBAC object", func(t *testing.T) {
		audit, calls := lab.StartAudit(t), lab.Steady(t, scene.managed.Path, scene.managed.Code)
		faultKill(t, "executor")
		faultRecovered(t)
		scene.waitServed(t)
		assert.Empty(t, audit.Writes(scene.tenant.Name, lifeRBAC...))
		calls.RequireNoFailure(t)
	})
	assert.Equal(t, staticPods, lab.Snapshot(t, lab.StaticNamespace, "functionName="+scene.static.Name), "a shard deleted the host's pod")

	for name, args := range map[string][]string{
		"the executor's pod is deleted":   {"delete", "pods", "-l", "svc=executor", "--wait=false"},
		"the executor's Deployment rolls": {"rollout", "restart", "deployment/executor"},
	} {
		t.Run(name, func(t *testing.T) {
			old := lab.Shards(t, lab.ComponentPod(t, "executor"), scene.tenant.Name)
			require.Len(t, old, 1)
			calls := lab.Steady(t, scene.managed.Path, scene.managed.Code)
			installKubectl(t, args...)
			lab.Eventually(t, "the old shard to end", func() error {
				if old[0].Alive() {
					return errors.New("it runs")
				}
				return nil
			})
			faultRecovered(t)
			scene.tenant.For(t).Serve(lab.Function{})
			calls.RequireNoFailure(t)
			lab.Settle(t)
		})
	}

	t.Run("with the sidecars gone FissionReady does not stay True", func(t *testing.T) {
		scale := func(replicas string) {
			lab.Run(t, "kubectl", "--namespace", lab.FissionNamespace(), "scale", "deployment/executor", "deployment/router", "--replicas", replicas)
		}
		scale("0")
		func() {
			defer scale("1")
			assert.Contains(t, scene.tenant.For(t).WaitCondition(lab.Ready, corev1.ConditionUnknown, "SidecarSilent").Message, "Lease")
		}()
		scene.waitServed(t)
	})
	assert.Empty(t, traffic.Stop().Wrong, "calls may fail while no router runs, but never with a wrong answer")
}
