package exclusive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/faults"
	"nswatcher/integration/lab"
	"nswatcher/integration/lab/manifest"
)

// faultInjectorRolled replaces the injector's pods while Fission's pods are being admitted.
func faultInjectorRolled(t *testing.T) {
	const injectors = "app.kubernetes.io/component=injector"
	pod, old := manifest.PodOf(manifest.Deployment(t, "timer")), lab.Pods(t, lab.FissionNamespace(), injectors)
	ctx, cancel := context.WithTimeout(t.Context(), 2*lab.Timeout)
	var callers sync.WaitGroup
	stop := func() { cancel(); callers.Wait() }
	defer stop()
	var admitted atomic.Int64
	// Several callers make the API server keep several connections, and open new ones.
	for range 4 {
		callers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				injected, err := manifest.Admit(t, lab.FissionNamespace(), pod)
				if assert.NoError(t, err) && assert.NotNil(t, lab.SidecarOf(injected)) {
					admitted.Add(1)
				}
			}
		})
	}

	lab.Kubectl(t, "rollout", "restart", "deployment/nswatcher-injector")
	for _, replica := range old {
		lab.Kubectl(t, "wait", "--for=delete", "pod/"+replica.Name, "--timeout=2m")
	}
	want := admitted.Load() + 50
	lab.Eventually(t, "admissions after the old pods are gone", func() error {
		if got := admitted.Load(); got < want {
			return fmt.Errorf("%d of %d", got, want)
		}
		return nil
	})
	stop()
	t.Logf("%d pods were admitted", admitted.Load())
}

// faultTimerSilent freezes the timer's sidecar, and then takes a permission away from it.
func faultTimerSilent(t *testing.T) {
	user, latecomer, bystander := lab.Managed(t), lab.Managed(t), lab.Managed(t)
	useTimer := func(ns *lab.Namespace) {
		trigger := &fv1.TimeTrigger{ObjectMeta: ns.Meta("yearly"), Spec: fv1.TimeTriggerSpec{Cron: "@yearly", FunctionReference: lab.Ref("absent")}}
		_, err := lab.Fission.CoreV1().TimeTriggers(ns.Name).Create(t.Context(), trigger, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	useTimer(user)
	user.TimeTrigger("probe", fv1.TimeTriggerSpec{Cron: "@every 1s", FunctionReference: lab.Ref("absent")})
	user.WaitEvent("TickFailed", "")
	before := bystander.Condition(lab.Ready)

	agent := lab.Agent(t, lab.ComponentPod(t, "timer"))
	agent.Signal(t, syscall.SIGSTOP)
	resume := func() {
		// The kubelet restarts a sidecar that stays frozen for a minute.
		if err := syscall.Kill(agent.PID, syscall.SIGCONT); !errors.Is(err, syscall.ESRCH) {
			assert.NoError(t, err)
		}
	}
	defer resume()
	assert.Contains(t, user.WaitCondition(lab.Ready, corev1.ConditionUnknown, "SidecarSilent").Message, "Lease of timer")

	assert.Equal(t, corev1.ConditionTrue, latecomer.Condition(lab.Ready).Status)
	useTimer(latecomer)
	latecomer.WaitCondition(lab.Ready, corev1.ConditionUnknown, "SidecarSilent")
	require.NoError(t, lab.Fission.CoreV1().TimeTriggers(latecomer.Name).Delete(t.Context(), "yearly", metav1.DeleteOptions{}))
	latecomer.WaitReady()
	assert.Equal(t, corev1.ConditionUnknown, user.Condition(lab.Ready).Status)

	restore := lab.Revoke(t, "nswatcher-timer", "timetriggers", "list")
	resume()
	assert.Contains(t, user.WaitCondition(lab.Ready, corev1.ConditionFalse, "SidecarLacksRights").Message, "timetriggers")
	restore()
	user.WaitReady()

	assert.Equal(t, before, bystander.Condition(lab.Ready))
	assert.Empty(t, bystander.Events("SidecarSilent"))
	assert.Empty(t, bystander.Events("SidecarLacksRights"))
}

func TestFaultMatrix(t *testing.T) {
	lab.Use(t, lab.Install{})
	scene := faults.NewScene(t, lab.Install{})
	scene.Tenants, scene.StaticFunctions = 6, 6
	rows := append(slices.Clone(faults.Matrix),
		faults.Harmless("the injector is rolled", faultInjectorRolled), faults.Harmless("the timer goes silent", faultTimerSilent))
	for _, row := range rows {
		passed := t.Run(row.Name, func(t *testing.T) {
			managed, static := row.Run(t, scene)
			assertWithin(t, "managed", row.Managed, managed)
			assertWithin(t, "static", row.Static, static)
			if row.SlowestRatio > 0 {
				assert.LessOrEqual(t, managed.Slowest.Seconds(), row.SlowestRatio*static.Slowest.Seconds(), "the slowest call, beside the static function's")
			}
			if row.RecoveryRatio > 0 {
				assert.LessOrEqual(t, managed.Recovery.Seconds(), row.RecoveryRatio*static.Recovery.Seconds(), "the recovery, beside the static functions'")
			}
		})
		if !passed {
			lab.Dirty(t)
		}
	}
}

func assertWithin(t *testing.T, kind string, limit faults.Limit, outcome faults.Outcome) {
	t.Helper()
	t.Logf("%s: %s", kind, outcome)
	first := func(failures []string) []string { return failures[:min(len(failures), 5)] }
	if !limit.MayFail {
		assert.Empty(t, first(outcome.Failures), "failed %s calls", kind)
	}
	if !limit.NotServed {
		assert.Empty(t, first(outcome.Wrong), "wrong answers to %s calls", kind)
	}
	for what, times := range map[string][2]time.Duration{"slowest call": {outcome.Slowest, limit.Slowest}, "recovery": {outcome.Recovery, limit.Recovery}} {
		if times[1] > 0 {
			assert.LessOrEqual(t, times[0], times[1], "the %s %s", kind, what)
		}
	}
}
