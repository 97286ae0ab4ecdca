package shared

import (
	"fmt"
	"net/http"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

func TestAnIdlePoolGoesToZeroAndTheNextCallSucceeds(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	pool := ns.Environment("", func(e *fv1.Environment) { e.Spec.Poolsize = 2 })
	function := ns.Deploy(lab.Function{Environment: pool.Name})
	replicas := func(want string) func() error {
		return func() error {
			if got := ns.Kubectl("get", "deployments", "-o", "jsonpath={.items[*].spec.replicas}"); got != want {
				return fmt.Errorf("it has %q replicas", got)
			}
			return nil
		}
	}
	lab.Eventually(t, "a full pool", replicas("2"))

	ns.Annotate("nswatcher.fission.io/pool-idle-after", "1s")
	cli.New(t, ns).WaitObjects(0, "pods")
	ns.Annotate("nswatcher.fission.io/pool-idle-after", "1h")
	require.NoError(t, replicas("0")())

	require.NoError(t, lab.Answers(function.Path, http.StatusOK, function.Code))
	lab.Eventually(t, "the pool to refill", replicas("2"))
	for _, metric := range []string{"nswatcher_tenant_pod_cpu_seconds_total", "nswatcher_tenant_pod_memory_byte_seconds_total"} {
		lab.WaitQuery(t, fmt.Sprintf(`%s{tenant=%q} > 0`, metric, ns.Name))
	}
}

func TestASuspendedNamespaceKeepsNoPods(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	functions := []lab.Endpoint{
		ns.Serve(lab.Function{Edit: func(f *fv1.Function) { f.Spec.RetainPods = 1 }}),
		ns.Serve(lab.Function{Executor: fv1.ExecutorTypeContainer, Edit: func(f *fv1.Function) { f.Spec.InvokeStrategy.ExecutionStrategy.MinScale = 1 }}),
	}

	ns.Annotate(settingsSuspended, "true")
	cli.New(t, ns).WaitObjects(0, "pods")

	ns.Annotate(settingsSuspended, "false")
	ns.WaitReady()
	for _, function := range functions {
		assert.NoError(t, lab.Answers(function.Path, http.StatusOK, function.Code))
	}
}
