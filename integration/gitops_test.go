package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"nswatcher/integration/lab"
)

func readExample(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(lab.Path("docs", path))
	require.NoError(t, err)
	return string(text)
}

// TestTheGuideToAddingATeam runs the page's own commands, with the lab's environment in place of Node.js.
func TestTheGuideToAddingATeam(t *testing.T) {
	lab.Parallel(t)
	name, dir := lab.UniqueName(t), t.TempDir()
	localize := strings.NewReplacer("team-a", name, "ghcr.io/fission/node-env-22", lab.EnvImage).Replace
	require.NoError(t, os.WriteFile(filepath.Join(dir, "team.yaml"), []byte(localize(readExample(t, "examples/team.yaml"))), 0o600))
	scripts := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(localize(readExample(t, "teams.md")), -1)
	require.Len(t, scripts, 2)
	t.Cleanup(func() { lab.Run(t, "kubectl", "delete", "namespace", name, "--wait=false") })

	lab.Command{Args: []string{"bash", "-ec", scripts[0][1]}, Dir: dir}.Run(t)

	config, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	require.NoError(t, err)
	require.NoError(t, clientcmd.ResolveLocalPaths(config))
	for _, credentials := range config.AuthInfos {
		credentials.Impersonate, credentials.ImpersonateGroups = "a-developer", []string{name + "-developers"}
	}
	kubeconfig := filepath.Join(dir, "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, kubeconfig))
	output := lab.Command{Args: []string{"bash", "-ec", scripts[1][1]}, Dir: dir, Env: []string{"KUBECONFIG=" + kubeconfig, "FISSION_ROUTER_URL=" + lab.RouterURL("")}}.Run(t)

	assert.Contains(t, output, "hello from "+name)
	assert.Regexp(t, name+` +True +Ready`, output)
}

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
	require.NoError(t, yaml.UnmarshalStrict([]byte(readExample(t, "examples/argocd-health.yaml")), &patch))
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
	require.NoError(t, yaml.Unmarshal([]byte(readExample(t, "examples/flux-kustomization.yaml")), &kustomization))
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
