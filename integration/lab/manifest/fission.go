// Package manifest renders, injects and tries manifests.
package manifest

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"nswatcher/integration/lab"
)

// Services are the values of the label "svc" on the pods that get a sidecar.
var Services = []string{"executor", "router", "buildermgr", "timer", "kubewatcher", "mqtrigger", "mqtrigger-keda", "canaryconfig", "storagesvc"}

// RenderFission renders Fission's chart with the lab's values and then the given ones. The fixed
// certificate keeps two renders equal.
func RenderFission(t *testing.T, helm, version, values string, flags ...string) lab.Command {
	t.Helper()
	return lab.Command{Stdin: values, Args: append([]string{
		helm, "template", "fission", lab.FissionChart(version), "-n", "fission", "--kube-version", "1.34.0",
		"-f", lab.Path("integration/values/fission.yaml"), "-f", "-", "--set", "webhook.caBundlePEM=x,webhook.crtPEM=x,webhook.keyPEM=x",
	}, flags...)}
}

// Pods is the pod that each of Fission's workloads in a stream would make, by its label "svc".
func Pods(t *testing.T, manifests string) map[string]*corev1.Pod {
	t.Helper()
	pods := map[string]*corev1.Pod{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var object struct {
			Kind string
			Spec struct{ Template corev1.PodTemplateSpec }
		}
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return pods
		}
		require.NoError(t, err)
		if template := object.Spec.Template; slices.Contains(Services, template.Labels["svc"]) {
			pods[template.Labels["svc"]] = &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		}
	}
}

// PodOf is the pod that a Deployment would make.
func PodOf(d *appsv1.Deployment) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
}

// Env is the value of a container's variable, or "".
func Env(container *corev1.Container, name string) string {
	if i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
		return container.Env[i].Value
	}
	return ""
}

// InstallPlugin installs the example plugin, and returns the environment in which Helm 4 finds it.
func InstallPlugin(t *testing.T) []string {
	t.Helper()
	env := []string{"HELM_DATA_HOME=" + t.TempDir()}
	lab.Command{Args: []string{"helm", "plugin", "install", lab.Path("docs/examples/helm-plugin")}, Env: env}.Run(t)
	return env
}
