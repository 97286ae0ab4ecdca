package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

// Admit is the pod as the API server would store it.
func Admit(t *testing.T, namespace string, pod *corev1.Pod) (*corev1.Pod, error) {
	t.Helper()
	pod = pod.DeepCopy()
	pod.GenerateName = "dry-run-"
	return lab.Kube.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

// Deployment reads a Deployment in Fission's namespace.
func Deployment(t *testing.T, name string) *appsv1.Deployment {
	t.Helper()
	deployment, err := lab.Kube.AppsV1().Deployments(lab.FissionNamespace()).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return deployment
}

// InjectionConfig saves the install's configuration as the docs say to, and returns the file.
func InjectionConfig(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "injection.json")
	config := lab.Run(t, "kubectl", "-n", lab.FissionNamespace(), "get", "configmap", "nswatcher", "-o", `jsonpath={.data.injection\.json}`)
	require.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	return path
}

// TryEnvironment tries an Environment with more fields in its runtime, and stores nothing.
func TryEnvironment(t *testing.T, ns *lab.Namespace, runtime string) lab.Result {
	t.Helper()
	return Try(t, ns, "Environment", fmt.Sprintf("{version: 3, runtime: {image: %s, %s}", lab.EnvImage, runtime[1:]))
}

// Try submits one of Fission's objects as a dry run.
func Try(t *testing.T, ns *lab.Namespace, kind, spec string) lab.Result {
	t.Helper()
	return lab.Command{
		Args:  []string{"kubectl", "apply", "-n", ns.Name, "--dry-run=server", "-f", "-"},
		Stdin: fmt.Sprintf("apiVersion: fission.io/v1\nkind: %s\nmetadata: {name: tried}\nspec: %s\n", kind, spec),
	}.Try(t)
}
