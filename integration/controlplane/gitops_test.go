package controlplane

import (
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"nswatcher/integration/lab"
)

// toLua converts decoded JSON as Argo CD does.
func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case string:
		return lua.LString(value)
	default:
		return lua.LNil
	}
	return table
}

func argoHealth(t *testing.T, object map[string]any) string {
	t.Helper()
	var patch corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict([]byte(lab.ReadFile(t, lab.Path("docs/examples/argocd-health.yaml"))), &patch))
	// Argo CD opens no library for strings or files.
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	lua.OpenBase(state)
	state.SetGlobal("obj", toLua(state, object))
	require.NoError(t, state.DoString(patch.Data["resource.customizations.health.Namespace"]))
	return state.GetField(state.Get(-1), "status").String()
}

func isCurrentForFlux(t *testing.T, object map[string]any) bool {
	t.Helper()
	var kustomization struct {
		Spec struct{ HealthCheckExprs []struct{ Current string } }
	}
	require.NoError(t, yaml.Unmarshal([]byte(lab.ReadFile(t, lab.Path("docs/examples/flux-kustomization.yaml"))), &kustomization))
	environment, err := cel.NewEnv(cel.OptionalTypes())
	require.NoError(t, err)
	parsed, issues := environment.Parse(kustomization.Spec.HealthCheckExprs[0].Current)
	require.NoError(t, issues.Err())
	program, err := environment.Program(parsed)
	require.NoError(t, err)
	result, _, err := program.Eval(object)
	require.NoError(t, err)
	return result.Value() == true
}

func TestGitOpsHealthChecksWaitForFissionReady(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	requireHealth := func(namespace *corev1.Namespace, want string) {
		t.Helper()
		object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(namespace)
		require.NoError(t, err)
		assert.Equal(t, want, argoHealth(t, object))
		assert.Equal(t, want == "Healthy", isCurrentForFlux(t, object), want)
	}

	unlabelled := ns.Get()
	requireHealth(unlabelled, "Healthy")
	unlabelled.Labels[lab.ManagedLabel] = "true"
	requireHealth(unlabelled, "Progressing")

	ns.Label()
	ns.WaitReady()
	ready := ns.Get()
	requireHealth(ready, "Healthy")
	for i := range ready.Status.Conditions {
		ready.Status.Conditions[i].Status = corev1.ConditionUnknown
	}
	requireHealth(ready, "Progressing")

	ns.Annotate("nswatcher.fission.io/suspended", "true")
	ns.WaitCondition(lab.Ready, corev1.ConditionFalse, "Suspended")
	requireHealth(ns.Get(), "Degraded")
}
