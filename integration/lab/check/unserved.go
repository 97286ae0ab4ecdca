package check

import (
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

// RequireNotServed holds wherever nswatcher does not know how to serve the installed Fission.
func RequireNotServed(t *testing.T, why string) {
	t.Helper()
	ns := lab.NewNamespace(t)
	ns.Label()
	function := ns.Deploy(lab.Function{Executor: fv1.ExecutorTypeNewdeploy})
	assert.Contains(t, ns.WaitCondition(lab.Ready, corev1.ConditionFalse, "UnsupportedFission").Message, why)
	assert.Contains(t, lab.Log(t, lab.ComponentPod(t, "executor"), lab.Sidecar), why)
	check := lab.Try(t, "nswatcher", "check")
	assert.Equal(t, 1, check.ExitCode)
	assert.Contains(t, strings.Join(strings.Fields(check.Stdout), " "), why)

	lab.Static(t).Serve(lab.Function{})
	require.NoError(t, lab.Answers(function.Path, 404, ""))
	assert.Empty(t, lab.Run(t, "kubectl", "get", "rolebindings", "-n", ns.Name, "-o", "name"))
}
