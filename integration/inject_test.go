package integration

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"nswatcher/integration/lab"
)

var injectServices = []string{"executor", "router", "buildermgr", "timer", "kubewatcher", "mqtrigger", "mqtrigger-keda", "canaryconfig", "storagesvc"}

// injectRender renders Fission's chart with the lab's values and then the given ones. The fixed
// certificate keeps two renders equal.
func injectRender(t *testing.T, helm, version, values string, flags ...string) lab.Command {
	t.Helper()
	return lab.Command{Stdin: values, Args: append([]string{
		helm, "template", "fission", lab.FissionChart(version), "-n", "fission", "--kube-version", "1.34.0",
		"-f", lab.Path("integration/values/fission.yaml"), "-f", "-", "--set", "webhook.caBundlePEM=x,webhook.crtPEM=x,webhook.keyPEM=x",
	}, flags...)}
}

// injectPods is the pod that each of Fission's workloads in a stream would make, by its label "svc".
func injectPods(t *testing.T, manifests string) map[string]*corev1.Pod {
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
		if template := object.Spec.Template; slices.Contains(injectServices, template.Labels["svc"]) {
			pods[template.Labels["svc"]] = &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		}
	}
}

// injectAdmit is the pod as the API server would store it.
func injectAdmit(t *testing.T, namespace string, pod *corev1.Pod) (*corev1.Pod, error) {
	t.Helper()
	pod = pod.DeepCopy()
	pod.GenerateName = "dry-run-"
	return lab.Kube.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func installDeployment(t *testing.T, name string) *appsv1.Deployment {
	t.Helper()
	deployment, err := lab.Kube.AppsV1().Deployments(lab.FissionNamespace()).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return deployment
}

func injectPodOf(d *appsv1.Deployment) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
}

func injectSidecar(pod *corev1.Pod) *corev1.Container {
	if i := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == lab.Sidecar }); i >= 0 {
		return &pod.Spec.InitContainers[i]
	}
	return nil
}

func injectEnv(container *corev1.Container, name string) string {
	if i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
		return container.Env[i].Value
	}
	return ""
}

// injectConfig saves the install's configuration as the docs say to, and returns the file.
func injectConfig(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "injection.json")
	config := lab.Run(t, "kubectl", "-n", lab.FissionNamespace(), "get", "configmap", "nswatcher", "-o", `jsonpath={.data.injection\.json}`)
	require.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	return path
}

// injectPlugin installs the example plugin, and returns the environment in which Helm 4 finds it.
func injectPlugin(t *testing.T) []string {
	t.Helper()
	env := []string{"HELM_DATA_HOME=" + t.TempDir()}
	lab.Command{Args: []string{"helm", "plugin", "install", lab.Path("docs/examples/helm-plugin")}, Env: env}.Run(t)
	return env
}

func TestInjectGivesWhatTheWebhookGives(t *testing.T) {
	lab.Parallel(t)
	config := injectConfig(t)
	// Without the token's mount, whose name is random, two admissions of one pod are equal.
	admit := func(t *testing.T, pod *corev1.Pod) *corev1.Pod {
		pod.Spec.AutomountServiceAccountToken = new(false)
		admitted, err := injectAdmit(t, "fission", pod)
		require.NoError(t, err)
		return admitted
	}
	for name, test := range map[string]struct{ version, values, routerPort string }{
		"defaults":  {"1.22", "", "8887"},
		"1.27":      {"1.27", "", "8888"},
		"daemonset": {"1.22", "{router: {deployAsDaemonSet: true}, authentication: {enabled: true}, persistence: {enabled: true, storageType: s3, s3: {bucketName: b}}}", "8887"},
		"no security contexts": {"1.22", `{router: {replicas: 3, securityContext: {enabled: false}}, executor: {securityContext: {enabled: false}},
  openTelemetry: {otlpHeaders: "key=value"}, pprof: {enabled: true}}`, "8887"},
		"custom image and namespaces": {"1.22", `{repository: registry.example, image: team/bundle, imageTag: nightly, imagePullSecrets: [{name: team}],
  defaultNamespace: apps, functionNamespace: functions, builderNamespace: builders, storagesvc: {archivePruner: {enabled: false}}}`, "8887"},
	} {
		t.Run(name, func(t *testing.T) {
			stock := injectRender(t, "helm", test.version, test.values).Run(t)
			inject := lab.Command{Args: []string{"nswatcher", "inject", "--config", config}, Stdin: stock}
			injected := inject.Run(t)
			inject.Stdin = injected
			assert.Equal(t, injected, inject.Run(t), "a second pass")

			before, after := strings.Split(stock, "\n---\n"), strings.Split(injected, "\n---\n")
			require.Len(t, after, len(before))
			assert.Len(t, slices.DeleteFunc(after, func(d string) bool { return slices.Contains(before, d) }), len(injectServices), "changed documents")

			stockPods, pods := injectPods(t, stock), injectPods(t, injected)
			for _, svc := range injectServices {
				require.NotNil(t, injectSidecar(pods[svc]), svc)
				assert.Equal(t, pods[svc].Spec.Containers[0].Image, injectSidecar(pods[svc]).Image, svc)
				assert.Equal(t, admit(t, pods[svc]).Spec, admit(t, stockPods[svc]).Spec, svc)
			}
			router := pods["router"].Spec.Containers[0]
			assert.Equal(t, test.routerPort, router.Args[1])
			assert.Equal(t, test.routerPort, router.LivenessProbe.HTTPGet.Port.String())
			assert.Equal(t, "8888", router.ReadinessProbe.HTTPGet.Port.String())
			assert.Equal(t, "false", injectEnv(&pods["storagesvc"].Spec.Containers[0], "PRUNE_ENABLED"))
		})
	}
}

func TestInjectIsAPostRenderer(t *testing.T) {
	t.Parallel()
	image := "--post-renderer-args=--image=registry.example/nswatcher:1"
	helm4 := injectRender(t, "helm", "1.22", "", "--post-renderer=nswatcher", image)
	helm4.Env = injectPlugin(t)
	helm3 := injectRender(t, "helm3", "1.22", "", "--post-renderer=nswatcher", "--post-renderer-args=inject", image)

	for _, helm := range []lab.Command{helm3, helm4} {
		pods := injectPods(t, helm.Run(t))
		for _, svc := range injectServices {
			require.Len(t, pods[svc].Spec.InitContainers, 2, "%s with %s", svc, helm.Args[0])
			assert.Equal(t, "registry.example/nswatcher:1", pods[svc].Spec.InitContainers[0].Image)
		}
	}
}

func TestInjectAndTheInjectorMeetRestrictedPodSecurity(t *testing.T) {
	lab.Parallel(t)
	ns := lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	admit := func(pod *corev1.Pod) error {
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "", ""
		_, err := injectAdmit(t, ns.Name, pod)
		return err
	}
	injector := injectPodOf(installDeployment(t, "nswatcher-injector"))
	lab.Eventually(t, "the injector's pod to be admitted", func() error { return admit(injector) })

	stock := injectRender(t, "helm", "1.22", "router: {securityContext: {seccompProfile: {type: RuntimeDefault}}}").Run(t)
	router := injectPods(t, lab.Command{Args: []string{"nswatcher", "inject"}, Stdin: stock}.Run(t))["router"]
	require.ErrorContains(t, admit(router), "PodSecurity", "Fission's own container does not meet it")
	router.Spec.Containers[0].SecurityContext = injectSidecar(router).SecurityContext
	require.NoError(t, admit(router))
}
