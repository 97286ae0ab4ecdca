package shared

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

// team follows the manual's own commands, with the lab's environment in place of Node.js. That answers with a function's text.
type team struct {
	*lab.Namespace
	t        *testing.T
	dir      string
	localize func(string) string
	// env has the credentials of a developer, who has only the team's RoleBinding.
	env []string
}

// addTeam follows docs/teams.md as the administrator.
func addTeam(t *testing.T) team {
	name := lab.UniqueName(t)
	m := team{t: t, dir: t.TempDir(), localize: strings.NewReplacer("team-a", name, "@every 1m", "@every 1s",
		"ghcr.io/fission/node-env-22", lab.EnvImage, "ghcr.io/fission/node-builder-22", lab.BuilderImage, "--buildcmd build", "--buildcmd /build").Replace}
	m.write("team.yaml", m.localize(docsExample(t, "team.yaml")))
	t.Cleanup(func() { lab.Run(t, "kubectl", "delete", "namespace", name, "--wait=false") })
	m.run(lab.Scripts(t, "teams.md", m.localize)["Add a team"])
	m.Namespace = lab.Existing(t, name)

	config, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	require.NoError(t, err)
	require.NoError(t, clientcmd.ResolveLocalPaths(config))
	for _, credentials := range config.AuthInfos {
		credentials.Impersonate, credentials.ImpersonateGroups = "a-developer", []string{name + "-developers"}
	}
	kubeconfig := filepath.Join(m.dir, "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, kubeconfig))
	m.env = []string{"KUBECONFIG=" + kubeconfig, "FISSION_ROUTER_URL=" + lab.RouterURL("")}
	return m
}

func (m team) run(script string) string {
	m.t.Helper()
	require.NotEmpty(m.t, script)
	return lab.Command{Args: []string{"bash", "-ec", script}, Dir: m.dir, Env: m.env}.Run(m.t)
}

func (m team) write(file, text string) {
	require.NoError(m.t, os.WriteFile(filepath.Join(m.dir, file), []byte(text), 0o600))
}

func TestTheDevelopersGuide(t *testing.T) {
	lab.Parallel(t)
	m := addTeam(t)
	guide := lab.Scripts(t, "developers.md", m.localize)
	require.Len(t, guide, 7, "this test must run each section")
	replaceCode := func(function, code string) {
		m.write("code", code)
		m.run("fission -n " + m.Name + " function update --code code --name " + function)
	}

	assert.Contains(t, m.run(guide["A first function"]), "hello from "+m.Name)
	assert.Regexp(t, "built: .*shop v1", m.run(guide["Dependencies"]))

	m.run(guide["A Secret"])
	replaceCode("key", lab.File)
	lab.WaitServed(t, "/"+m.Name+"/key?path="+regexp.MustCompile(`/secrets/[\w/-]+`).FindString(guide["A Secret"]), "s3cret")

	replaceCode("hello", lab.Record)
	m.run(guide["A timer"])
	assert.Regexp(t, "built: .*shop v1", m.run(guide["GitOps"]))
	lab.Eventually(t, "a tick and a build in the logs", func() error {
		return statusMatches(m.run(guide["Logs"]), `^\[hello/.*X-Fission-Timer-Name`, `^building \d+ bytes`)
	})
	require.NoError(t, statusMatches(m.run(guide["When a call fails"]), `^`+m.Name+` +True +Ready +\w+ +4 +<none> +<none>$`, `^cart +Running +1/1 `, ` 0 failed`))

	m.write("shop/index.js", "shop v2")
	m.run(guide["GitOps"])
	lab.WaitServed(t, "/"+m.Name+"/cart", "built: shop v2")
}

func TestTheTeamsQuotaHasRoomForAllItsPods(t *testing.T) {
	lab.Parallel(t)
	m := addTeam(t)
	quota, err := lab.Kube.CoreV1().ResourceQuotas(m.Name).Get(t.Context(), "team", metav1.GetOptions{})
	require.NoError(t, err)
	allowed := int(quota.Spec.Hard.Pods().Value())
	require.Positive(t, allowed)

	m.Environment("nodejs", lab.Unschedulable, func(e *fv1.Environment) { e.Spec.Poolsize = allowed })

	cli.New(t, m.Namespace).WaitPods("executorType=poolmgr", allowed)
}

// The lab has no Ingress controller, so this shows only that the Ingresses are valid and lead to Fission's Services.
func TestTheExampleOfIngresses(t *testing.T) {
	lab.Parallel(t)
	backends := lab.Run(t, "kubectl", "create", "--dry-run=server", "-f", lab.Path("docs/examples/expose.yaml"),
		"-o", `jsonpath={..backend.service.name} {..backend.service.port.number}{"\n"}`)

	require.Equal(t, 2, strings.Count(backends, "\n"), backends)
	for backend := range strings.Lines(backends) {
		service, port, _ := strings.Cut(strings.TrimSpace(backend), " ")
		assert.Contains(t, strings.Fields(lab.Kubectl(t, "get", "service", service, "-o", "jsonpath={.spec.ports[*].port}")), port)
	}
}
