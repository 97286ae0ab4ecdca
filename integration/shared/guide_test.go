package shared

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"nswatcher/integration/lab"
)

// TestTheGuideToAddingATeam runs the page's own commands, with the lab's environment in place of Node.js.
func TestTheGuideToAddingATeam(t *testing.T) {
	lab.Parallel(t)
	name, dir := lab.UniqueName(t), t.TempDir()
	localize := strings.NewReplacer("team-a", name, "ghcr.io/fission/node-env-22", lab.EnvImage).Replace
	require.NoError(t, os.WriteFile(filepath.Join(dir, "team.yaml"), []byte(localize(lab.ReadFile(t, lab.Path("docs/examples/team.yaml")))), 0o600))
	scripts := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(localize(lab.ReadFile(t, lab.Path("docs/teams.md"))), -1)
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
