package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"nswatcher/integration/lab"
)

// withRole is the same CLI in the hands of a user who has one of Kubernetes' own roles, in this namespace alone.
func (c fissionCLI) withRole(role string) (cli fissionCLI, user string) {
	c.t.Helper()
	user = c.named(role)
	lab.Run(c.t, "kubectl", "create", "rolebinding", user, "-n", c.Name, "--clusterrole", role, "--user", user)
	config, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	require.NoError(c.t, err)
	require.NoError(c.t, clientcmd.ResolveLocalPaths(config))
	for _, credentials := range config.AuthInfos {
		credentials.Impersonate = user
	}
	kubeconfig := filepath.Join(c.dir, user)
	require.NoError(c.t, clientcmd.WriteToFile(*config, kubeconfig))

	storage, err := lab.Kube.CoreV1().Services(lab.FissionNamespace()).Get(c.t.Context(), "storagesvc", metav1.GetOptions{})
	require.NoError(c.t, err)
	c.env = []string{"KUBECONFIG=" + kubeconfig, "FISSION_ROUTER_URL=" + lab.RouterURL(""), "FISSION_STORAGESVC_URL=http://" + storage.Spec.ClusterIP}
	c.waitOutput("NAME", "function", "list")
	return c, user
}

func (c fissionCLI) requireForbidden(resource string, args ...string) {
	c.t.Helper()
	assert.Regexp(c.t, `is forbidden: .* resource "`+resource+`"`, c.command(args...).Try(c.t).String())
}

func TestDeveloperRoles(t *testing.T) {
	lab.Parallel(t)
	tenant := newFissionCLI(t, lab.Managed(t))
	developer, user := tenant.withRole("edit")

	env := developer.createEnvironment(1)
	function := developer.createFunction("own", lab.Record)
	developer.waitOutput("recorded", "function", "test", "--name", function)
	developer.run("timetrigger", "create", "--name", "tick", "--function", function, "--cron", "@every 1s", "--method", "POST")
	developer.waitOutput("X-Fission-Timer-Name", "function", "log", "--name", function)

	admin, _ := tenant.withRole("admin")
	admin.run("timetrigger", "delete", "--name", "tick")
	viewer, _ := tenant.withRole("view")
	assert.Contains(t, viewer.run("function", "list"), function)
	viewer.requireForbidden("functions", "function", "delete", "--name", function)
	elsewhere := developer
	elsewhere.Namespace = lab.Static(t)
	elsewhere.requireForbidden("functions", "function", "list")

	// These look beyond the namespace, and need the lists that docs/reference/features.md names.
	route := []string{"httptrigger", "create", "--name", "route", "--function", function, "--url", "/" + function}
	upload := []string{"package", "create", "--name", "large", "--env", env, "--code", tenant.file(strings.Repeat("x", 1<<20))}
	pods := []string{"function", "pods", "--name", function}
	developer.requireForbidden("httptriggers", route...)
	developer.requireForbidden("services", upload...)
	developer.requireForbidden("pods", pods...)
	lab.Apply(t, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules:
  - {apiGroups: [fission.io], resources: [httptriggers], verbs: [list]}
  - {apiGroups: [""], resources: [services, pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %[1]s}]
`, user))
	developer.waitOutput("poolmgr-"+env, pods...)
	developer.run(upload...)
	developer.run(route...)
	lab.WaitServed(t, "/"+function, "recorded")
}
