package integration

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

func TestAnIdleNamespaceCostsNothingAndWakesOnARequest(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	function := ns.Deploy(lab.Function{Executor: fv1.ExecutorTypeNewdeploy, Edit: func(f *fv1.Function) {
		f.Spec.InvokeStrategy.ExecutionStrategy.MinScale, f.Spec.IdleTimeout = 0, new(20)
	}})
	ns.Label()
	ns.WaitReady()
	ns.WaitEvent("Ready", "")
	asleep := func() error {
		if shards, pods := lifeProcesses("", ns.Name), lab.Pods(t, ns.Name, ""); len(shards)+len(pods) > 0 {
			return fmt.Errorf("%d shards and %d pods", len(shards), len(pods))
		}
		return nil
	}
	lab.Eventually(t, "nothing runs", asleep)

	audit := lab.StartAudit(t)
	lab.Consistently(t, 12*time.Second, "nothing is started", asleep)
	assert.Empty(t, audit.Writes(ns.Name, append(lifeRBAC, "events", "namespaces")...), "a steady state writes nothing, and no Event")

	require.NoError(t, lab.Answers(function.Path, http.StatusOK, function.Code))
	assert.Len(t, lifeProcesses("", ns.Name), 1, "an executor shard, and no router shard")
	lab.Within(t, 3*time.Minute, "the pod is reaped and the shards sleep", asleep)
	require.NoError(t, lab.Answers(function.Path, http.StatusOK, function.Code))
}
