package integration

import (
	"context"
	"errors"
	"fmt"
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

	"nswatcher/integration/lab"
)

// faultInjectorRolled replaces the injector's pods while Fission's pods are being admitted.
func faultInjectorRolled(t *testing.T) {
	const injectors = "app.kubernetes.io/component=injector"
	pod, old := injectPodOf(installDeployment(t, "timer")), lab.Pods(t, lab.FissionNamespace(), injectors)
	ctx, cancel := context.WithTimeout(t.Context(), 2*lab.Timeout)
	var callers sync.WaitGroup
	stop := func() { cancel(); callers.Wait() }
	defer stop()
	var admitted atomic.Int64
	// Several callers make the API server keep several connections, and open new ones.
	for range 4 {
		callers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				injected, err := injectAdmit(t, lab.FissionNamespace(), pod)
				if assert.NoError(t, err) && assert.NotNil(t, injectSidecar(injected)) {
					admitted.Add(1)
				}
			}
		})
	}

	installKubectl(t, "rollout", "restart", "deployment/nswatcher-injector")
	for _, replica := range old {
		installKubectl(t, "wait", "--for=delete", "pod/"+replica.Name, "--timeout=2m")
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
	user.WaitEvent("ShardStarted", "timer")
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
