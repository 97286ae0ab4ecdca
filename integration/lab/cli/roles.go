package cli

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"nswatcher/integration/lab"
)

// WithRole is the same CLI in the hands of a user who has one of Kubernetes' own roles, in this namespace alone.
func (c User) WithRole(role string) (cli User, user string) {
	c.t.Helper()
	user = c.Named(role)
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
	c.WaitOutput("NAME", "function", "list")
	return c, user
}

// RequireForbidden checks that RBAC keeps a command from the resource.
func (c User) RequireForbidden(resource string, args ...string) {
	c.t.Helper()
	assert.Regexp(c.t, `is forbidden: .* resource "`+resource+`"`, c.Command(args...).Try(c.t).String())
}
