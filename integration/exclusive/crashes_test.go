package exclusive

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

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
	return scene
}

func (s faultScene) WaitServed(t *testing.T) {
	t.Helper()
	s.tenant.For(t).WaitReady()
	lab.WaitServed(t, s.managed.Path, s.managed.Code)
	lab.WaitServed(t, s.static.Path, s.static.Code)
}

func TestSidecarsKilledAtTheWorstMoments(t *testing.T) {
	scene := newFaultScene(t)
	complete := lab.CompleteObjects(t, scene.tenant)
	staticPods := lab.Snapshot(t, lab.StaticNamespace, "functionName="+scene.static.Name)
	require.NotEmpty(t, staticPods)
	traffic := lab.Steady(t, scene.managed.Path, scene.managed.Code)

	t.Run("in the middle of provisioning and of offboarding", func(t *testing.T) {
		coming, going, unseen := lab.NewNamespace(t), lab.Managed(t), lab.Managed(t)
		provisioning, letProvision := lab.HangRoles(t, coming, admissionregistrationv1.Create)
		offboarding, letOffboard := lab.HangRoles(t, going, admissionregistrationv1.Delete)
		going.Unlabel()
		lifeAwait(t, "offboarding is under way", offboarding)
		coming.Label()
		lifeAwait(t, "provisioning is under way", provisioning)

		// A stopped process sees nothing, so this label goes while the sidecars are down.
		for _, component := range []string{"executor", "router"} {
			lab.Agent(t, lab.ComponentPod(t, component)).Signal(t, syscall.SIGSTOP)
		}
		unseen.Unlabel()
		lab.KillSidecars(t, "executor", "router")
		assert.NotEqual(t, corev1.ConditionTrue, coming.Condition(lab.Ready).Status)
		letProvision()
		letOffboard()

		coming.WaitReady()
		require.NoError(t, lab.HasObjects(t.Context(), coming.Name, complete))
		lab.WaitClean(t, going)
		lab.WaitClean(t, unseen)
		scene.WaitServed(t)
	})

	t.Run("a restart with nothing changed writes no RBAC object", func(t *testing.T) {
		audit, calls := lab.StartAudit(t), lab.Steady(t, scene.managed.Path, scene.managed.Code)
		lab.KillSidecars(t, "executor")
		faultRecovered(t)
		scene.WaitServed(t)
		assert.Empty(t, audit.Writes(scene.tenant.Name, lab.RBAC...))
		calls.RequireNoFailure(t)
	})
	assert.Equal(t, staticPods, lab.Snapshot(t, lab.StaticNamespace, "functionName="+scene.static.Name), "the sidecar deleted a static function's pod")

	for name, args := range map[string][]string{
		"the executor's pod is deleted":   {"delete", "pods", "-l", "svc=executor", "--wait=false"},
		"the executor's Deployment rolls": {"rollout", "restart", "deployment/executor"},
	} {
		t.Run(name, func(t *testing.T) {
			old := lab.Agent(t, lab.ComponentPod(t, "executor"))
			calls := lab.Steady(t, scene.managed.Path, scene.managed.Code)
			lab.Kubectl(t, args...)
			lab.Eventually(t, "the old sidecar to end", func() error {
				if old.Alive() {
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

	assert.Empty(t, traffic.Stop().Wrong, "calls may fail while no router runs, but never with a wrong answer")
}

func lifeAwait(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(lab.Timeout):
		require.FailNow(t, "timed out waiting until "+what)
	}
}
