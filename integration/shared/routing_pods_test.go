package shared

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

func TestRoutingKeepsBusyPodsAndLetsIdleOnesGo(t *testing.T) {
	lab.Parallel(t)
	const idleSeconds, busy = 15, 25 * time.Second
	ns := lab.Managed(t)
	brief := func(f *fv1.Function) { f.Spec.IdleTimeout = new(idleSeconds) }
	callers := map[string]*routing.Caller{}
	for _, executor := range []fv1.ExecutorType{fv1.ExecutorTypePoolmgr, fv1.ExecutorTypeNewdeploy} {
		function := ns.Serve(lab.Function{Executor: executor, Edit: brief})
		callers[function.Name] = routing.KeepCalling(t, function.Path+lab.Linger)
	}
	slow := ns.Serve(lab.Function{Code: lab.Hold, Edit: brief})
	before := lab.Snapshot(t, ns.Name, "functionName")
	require.Len(t, before, 3)

	require.NoError(t, lab.Answers(fmt.Sprint(slow.Path, "?for=", busy), http.StatusOK, ""), "one call outlasts the idle timeout")
	for function, caller := range callers {
		assert.Subset(t, before, lab.Snapshot(t, ns.Name, "functionName="+function))
		assert.Contains(t, before, caller.Pod())
		caller.Stop()
		caller.AssertNoFailure(t)
	}
	lab.Eventually(t, "the idle pods to be reaped", func() error {
		if pods := lab.Snapshot(t, ns.Name, "functionName"); len(pods) > 0 {
			return fmt.Errorf("there are %v", pods)
		}
		return nil
	})
}

func TestRoutingFollowsTheEndpointsOfAService(t *testing.T) {
	lab.Parallel(t)
	const graceSeconds = 120
	for _, executor := range []fv1.ExecutorType{fv1.ExecutorTypeNewdeploy, fv1.ExecutorTypeContainer} {
		t.Run(string(executor), func(t *testing.T) {
			t.Parallel()
			ns := lab.Managed(t)
			environment := ns.Environment("", func(e *fv1.Environment) { e.Spec.Poolsize, e.Spec.TerminationGracePeriod = 0, graceSeconds })
			function := ns.Serve(lab.Function{Executor: executor, Environment: environment.Name, Edit: func(f *fv1.Function) {
				f.Spec.InvokeStrategy.ExecutionStrategy.MinScale, f.Spec.InvokeStrategy.ExecutionStrategy.MaxScale = 1, 2
				if f.Spec.PodSpec != nil {
					f.Spec.PodSpec.TerminationGracePeriodSeconds = new(int64(graceSeconds))
				}
			}})
			t.Cleanup(func() { // or the lingering pods would outlive the test by their grace period
				lab.Run(t, "kubectl", "delete", "-n", ns.Name, "functions,deployments", "--all")
				lab.Run(t, "kubectl", "delete", "-n", ns.Name, "pods", "--all", "--now", "--wait=false")
			})
			caller := routing.KeepCalling(t, function.Path+lab.Linger)
			first := caller.Pod()

			lab.Run(t, "kubectl", "scale", "-n", ns.Name, "deployment", "-l", "functionName="+function.Name, "--replicas=2")
			caller.WaitFor(t, "an answer from the added pod", func(a routing.Answer) bool { return a.Pod != first })
			added := time.Now()
			caller.WaitFor(t, "the first pod to keep a share", func(a routing.Answer) bool { return a.Pod == first && a.Began.After(added) })

			pods := lab.Kube.CoreV1().Pods(ns.Name)
			require.NoError(t, pods.Delete(t.Context(), first, metav1.DeleteOptions{}))
			deleted := time.Now()
			lab.Within(t, graceSeconds*time.Second/2, "the calls to leave the pod that is going", func() error {
				if last := caller.LastCallTo(first); time.Since(last) < 5*time.Second || time.Since(deleted) < 5*time.Second {
					return fmt.Errorf("it answered %s after its deletion", last.Sub(deleted))
				}
				return nil
			})
			caller.WaitForCallAfter(t, time.Now())
			caller.AssertNoFailure(t)
			going, err := pods.Get(t.Context(), first, metav1.GetOptions{})
			require.NoError(t, err)
			_, err = lab.Fetch("http://" + going.Status.PodIP + ":8888")
			assert.NoError(t, err, "the calls left a pod that could still answer")
		})
	}
}
