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
)

func TestAnIdleNamespaceCostsNothingAndWakesOnARequest(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	function := ns.Deploy(lab.Function{Executor: fv1.ExecutorTypeNewdeploy, Edit: func(f *fv1.Function) {
		f.Spec.InvokeStrategy.ExecutionStrategy.MinScale, f.Spec.IdleTimeout = 0, new(5)
	}})
	ns.Label()
	ns.WaitReady()
	ns.WaitEvent("Ready", "")
	asleep := func() error {
		if shards, pods := lab.FissionProcesses(ns.Name), lab.Pods(t, ns.Name, ""); len(shards)+len(pods) > 0 {
			return fmt.Errorf("%d shards and %d pods", len(shards), len(pods))
		}
		return nil
	}
	lab.WaitServed(t, function.Path, function.Code)
	lab.Eventually(t, "nothing runs", asleep)

	audit := lab.StartAudit(t)
	lab.Consistently(t, 12*time.Second, "nothing is started", asleep)
	assert.Empty(t, audit.Writes(ns.Name, append(lab.RBAC, "events", "namespaces")...), "a steady state writes nothing, and no Event")

	require.NoError(t, lab.Answers(function.Path, http.StatusOK, function.Code))
	assert.Empty(t, lab.FissionProcesses(ns.Name), "a function costs no process")
	lab.Within(t, 3*time.Minute, "the pod is reaped", asleep)
	require.NoError(t, lab.Answers(function.Path, http.StatusOK, function.Code))
}

func TestACallToASleepingNamespaceStartsOnePod(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	const idleSeconds = 10
	var functions []lab.Endpoint
	for i, executor := range []fv1.ExecutorType{fv1.ExecutorTypeNewdeploy, fv1.ExecutorTypeNewdeploy, fv1.ExecutorTypeNewdeploy, fv1.ExecutorTypeNewdeploy, fv1.ExecutorTypeContainer} {
		functions = append(functions, ns.Deploy(lab.Function{Executor: executor, Code: fmt.Sprint("function ", i), Edit: func(f *fv1.Function) { f.Spec.IdleTimeout = new(idleSeconds) }}))
	}
	lab.Consistently(t, (idleSeconds+1)*time.Second, "no pod while the functions age past their idle timeout", func() error {
		if pods := lab.Pods(t, ns.Name, ""); len(pods) > 0 {
			return fmt.Errorf("there are %d", len(pods))
		}
		return nil
	})
	ns.Label()
	ns.WaitReady()

	require.NoError(t, lab.Answers(functions[0].Path, http.StatusOK, functions[0].Code))
	lab.Eventually(t, "the executor to know every function", func() error {
		autoscalers, err := lab.Kube.AutoscalingV2().HorizontalPodAutoscalers(ns.Name).List(t.Context(), metav1.ListOptions{})
		if err == nil && len(autoscalers.Items) != len(functions) {
			return fmt.Errorf("%d autoscalers", len(autoscalers.Items))
		}
		return err
	})
	assert.Empty(t, lab.Pods(t, ns.Name, "functionName!="+functions[0].Name))

	for _, function := range []lab.Endpoint{functions[1], functions[4]} {
		assert.NoError(t, lab.Answers(function.Path, http.StatusOK, function.Code), "an idle function's first call")
	}
	assert.Empty(t, lab.Pods(t, ns.Name, fmt.Sprintf("functionName in (%s,%s)", functions[2].Name, functions[3].Name)))
}
