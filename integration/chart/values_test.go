package chart

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/manifest"
)

func installRender(helm, values string, flags ...string) lab.Command {
	return lab.Command{Stdin: values, Args: append([]string{
		helm, "template", "any-name", lab.Path("charts/nswatcher"), "-n", "faas", "--kube-version", "1.34.0", "-f", "-",
	}, flags...)}
}

func TestInstallChartRendersTheSameEveryTime(t *testing.T) {
	t.Parallel()
	const everything = `{commonLabels: {team: platform}, developerRoles: {enabled: true},
  monitoring: {podMonitor: {enabled: true}, rules: {enabled: true}, dashboards: {enabled: true}}}`
	for _, helm := range []string{"helm", "helm3"} {
		rendered := installRender(helm, everything).Run(t)
		assert.Equal(t, rendered, installRender(helm, everything).Run(t))

		for document := range strings.SplitSeq(rendered, "\n---\n") {
			var object metav1.PartialObjectMetadata
			require.NoError(t, yaml.Unmarshal([]byte(document), &object))
			if object.Kind != "" {
				assert.Subset(t, object.Labels, map[string]string{"app.kubernetes.io/name": "nswatcher", "app.kubernetes.io/instance": "any-name", "team": "platform"}, object.Name)
				assert.Contains(t, []string{"", "faas"}, object.Namespace, object.Name)
			}
		}
	}
	lab.Run(t, "helm", "lint", "--strict", lab.Path("charts/nswatcher"))
}

func TestInstallSchemaRejectsMistakes(t *testing.T) {
	t.Parallel()
	for values, named := range map[string]string{
		"selecter: a=b":                              "selecter",
		"injector: {replica: 1}":                     "replica",
		"selector: fission.io/managed":               "selector",
		"mode: provision":                            "mode",
		"offboarding: {gracePeriod: 5}":              "gracePeriod",
		"pruner: {gracePeriod: 0s}":                  "gracePeriod",
		"shards: {memoryBudget: 512m}":               "memoryBudget",
		"telemetry: {ENDPOINT: x}":                   "ENDPOINT",
		"shardPods: {replicas: 1}":                   "standbys.replicas",
		"isolation: full":                            "isolation",
		"routes: {maxCallsPerSecond: -1}":            "maxCallsPerSecond",
		"routes: {maxInFlight: 0}":                   "maxInFlight",
		"sidecar: {componentResources: {routr: {}}}": "routr",
		"sidecar: {resources: {limit: {cpu: 1}}}":    "limit",
	} {
		result := installRender("helm", values).Try(t)
		assert.NotZero(t, result.ExitCode, values)
		assert.Contains(t, result.Stderr, named)
	}
}

func TestTheStockEngineIsRefusedWithAdvice(t *testing.T) {
	t.Parallel()
	result := installRender("helm", "routes: {engine: stock}").Try(t)
	assert.NotZero(t, result.ExitCode)
	assert.Contains(t, result.Stderr, "routes.engine has been removed")
	assert.Contains(t, result.Stderr, "delete it from your values")
	assert.Zero(t, installRender("helm", "routes: {engine: bridge}").Try(t).ExitCode)
}

func TestInstallValuesReachThePods(t *testing.T) {
	t.Parallel()
	const values = `
image: {registry: registry.example/team/, tag: "7"}
imagePullSecrets: [{name: team}]
shards: {memoryBudget: 4Gi}
sidecar: {resources: {requests: {cpu: 0.2}}, componentResources: {router: {limits: {memory: 2Gi}}}}
accounts: {annotations: {note: "$(HOME) {{ .Values }}"}}
telemetry: {OTEL_EXPORTER_OTLP_INSECURE: true}
injector: {priorityClassName: high, nodeSelector: {pool: infra}, tolerations: [{key: infra, operator: Exists}]}`
	var injector appsv1.Deployment
	deployment, budget, _ := strings.Cut(installRender("helm", values, "-s", "templates/injector.yaml").Run(t), "\n---\n")
	if strings.Contains(deployment, "kind: PodDisruptionBudget") {
		deployment, budget = budget, deployment
	}
	require.NoError(t, yaml.UnmarshalStrict([]byte(deployment), &injector))
	pod := injector.Spec.Template.Spec
	assert.Contains(t, budget, "kind: PodDisruptionBudget")
	assert.Equal(t, "registry.example/team/nswatcher:7", pod.Containers[0].Image)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "team"}}, pod.ImagePullSecrets)
	assert.Equal(t, []string{"high", "infra", "infra"}, []string{pod.PriorityClassName, pod.NodeSelector["pool"], pod.Tolerations[0].Key})

	stock := manifest.RenderFission(t, "helm", "1.22", "").Run(t)
	inject := func(values string) string {
		var configMap corev1.ConfigMap
		require.NoError(t, yaml.Unmarshal([]byte(installRender("helm", values, "-s", "templates/configmap.yaml").Run(t)), &configMap))
		config := t.TempDir() + "/injection.json"
		require.NoError(t, os.WriteFile(config, []byte(configMap.Data["injection.json"]), 0o600))
		return lab.Command{Args: []string{"nswatcher", "inject", "--config", config}, Stdin: stock}.Run(t)
	}
	pods := manifest.Pods(t, inject(values))
	router := pods["router"]
	assert.Equal(t, pod.Containers[0].Image, router.Spec.InitContainers[0].Image)
	assert.Equal(t, pod.ImagePullSecrets, router.Spec.ImagePullSecrets)
	for svc, want := range map[string]string{"router": "200m 2Gi", "executor": "200m 1Gi", "buildermgr": "200m 4352Mi", "storagesvc": "200m 256Mi"} {
		resources := lab.SidecarOf(pods[svc]).Resources
		assert.Equal(t, want, resources.Requests.Cpu().String()+" "+resources.Limits.Memory().String(), svc)
	}
	assert.Contains(t, manifest.Env(lab.SidecarOf(router), "NSWATCHER_SETTINGS"), `"note":"\u0024(HOME) {{ .Values }}"`)

	assert.Equal(t, lab.Command{Args: []string{"nswatcher", "inject"}, Stdin: stock}.Run(t), inject(""), "the chart's defaults are the binary's")
}

type installSchema struct {
	Properties map[string]installSchema
}

func (s installSchema) keys(prefix string) (keys []string) {
	for name, child := range s.Properties {
		if len(child.Properties) == 0 {
			keys = append(keys, prefix+name)
		}
		keys = append(keys, child.keys(prefix+name+".")...)
	}
	return keys
}

func TestInstallDocsCoverTheChart(t *testing.T) {
	t.Parallel()
	read := func(path string) []byte {
		content, err := os.ReadFile(lab.Path(path))
		require.NoError(t, err)
		return content
	}
	var schema installSchema
	require.NoError(t, yaml.Unmarshal(read("charts/nswatcher/values.schema.json"), &schema))
	var documented []string
	for line := range strings.Lines(string(read("docs/reference/values.md"))) {
		if row, ok := strings.CutPrefix(line, "| `"); ok {
			documented = append(documented, strings.Split(row, "`")[0])
		}
	}
	assert.ElementsMatch(t, slices.DeleteFunc(schema.keys(""), func(key string) bool { return key == "global" }), documented)

	var application struct {
		Spec struct {
			Source struct {
				Helm struct{ ValuesObject json.RawMessage }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(read("docs/examples/argocd-application.yaml"), &application))
	assert.Contains(t, installRender("helm", string(application.Spec.Source.Helm.ValuesObject)).Run(t), "registry.example.com/platform/nswatcher:")
}
