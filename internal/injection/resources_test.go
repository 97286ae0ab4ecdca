package injection

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

func TestEachComponentHasItsOwnResources(t *testing.T) {
	for _, test := range []struct {
		document  string
		component fission.Component
		want      string
	}{
		{"", fission.Executor, "50m 128Mi 1Gi"},
		{"", fission.Router, "100m 128Mi 1Gi"},
		{"", fission.Timer, "5m 32Mi 512Mi"},
		{"", fission.KubeWatcher, "5m 32Mi 3Gi"},
		{"", fission.Storage, "5m 32Mi 256Mi"},
		{"settings: {shards: {memoryBudget: 4Gi}}", fission.KubeWatcher, "5m 32Mi 4352Mi"},
		{"resources: {limits: {cpu: 20m, memory: 128Mi}}", fission.Executor, "20m 128Mi 128Mi"},
		{"resources: {requests: {memory: 2Gi}}", fission.Router, "100m 2Gi 2Gi"},
		{"{resources: {requests: {cpu: 1, memory: 1Gi}}, componentResources: {timer: {limits: {memory: 512Mi}}}}", fission.Timer, "1 512Mi 512Mi"},
		{"{resources: {limits: {memory: 512Mi}}, componentResources: {executor: {requests: {memory: 2Gi}}}}", fission.Executor, "50m 2Gi 2Gi"},
	} {
		pod, _, sidecar := injected(t, configOf(t, test.document), stockPod(test.component))

		got := sidecar.Resources
		assert.Equal(t, test.want, fmt.Sprint(got.Requests.Cpu(), got.Requests.Memory(), got.Limits.Memory()), "%s with %q", test.component.Name, test.document)
		assert.Equal(t, got, pod.Spec.InitContainers[0].Resources)
	}
}

func TestTheRoutersSidecarFollowsFissionsResources(t *testing.T) {
	const large, small = "{requests: {cpu: 2, memory: 512Mi}, limits: {cpu: 4, memory: 2Gi}}", "limits: {cpu: 50m, memory: 64Mi}"
	for _, test := range []struct {
		component                fission.Component
		fissions, document, want string
	}{
		{fission.Router, large, "", "2 512Mi 4 2Gi"},
		{fission.Router, small, "", "50m 128Mi 50m 1Gi"},
		{fission.Router, large, "componentResources: {router: {requests: {cpu: 1}}}", "1 512Mi 4 2Gi"},
		{fission.Router, large, "settings: {mode: provision-only}", "100m 128Mi 0 1Gi"},
		{fission.Executor, large, "", "50m 128Mi 0 1Gi"},
	} {
		stock := stockPod(test.component)
		require.NoError(t, yaml.UnmarshalStrict([]byte(test.fissions), &stock.Spec.Containers[0].Resources))

		_, _, sidecar := injected(t, configOf(t, test.document), stock)

		got := sidecar.Resources
		assert.Equal(t, test.want, fmt.Sprint(got.Requests.Cpu(), got.Requests.Memory(), got.Limits.Cpu(), got.Limits.Memory()), "%+v", test)
	}
}

// replaced names the components whose pods, made with one Config, are out of date under another.
func replaced(t require.TestingT, before, after Config) (components []string) {
	for _, component := range fission.Components {
		if pod, _, _ := injected(t, before, stockPod(component)); after.StateOf(pod).Outdated() {
			components = append(components, component.Name)
		}
	}
	return components
}

func TestWhichValuesReplaceWhichPods(t *testing.T) {
	var all []string
	for _, component := range fission.Components {
		all = append(all, component.Name)
	}
	withShards := slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		return slices.Contains([]string{"executor", "router", "timer", "storagesvc"}, name)
	})
	for document, want := range map[string][]string{
		"image: newer":                               all,
		"pullSecrets: [{name: a}]":                   all,
		"resources: {limits: {cpu: 1}}":              all,
		"settings: {mode: provision-only}":           all,
		"settings: {fissionVersion: 1.22.0}":         all,
		"settings: {telemetry: {OTEL_A: b}}":         all,
		"settings: {routes: {engine: stock}}":        nil,
		"settings: {routes: {drainTimeout: 2m}}":     {"router"},
		"settings: {isolation: strict}":              nil,
		"settings: {shards: {memoryBudget: 2816Mi}}": nil,
		"settings: {shards: {memoryBudget: 2817Mi}}": withShards,
	} {
		assert.Equal(t, want, replaced(t, configOf(t, ""), configOf(t, document)), document)
	}
	const limited = "resources: {limits: {memory: 8Gi}}\n"
	assert.Empty(t, replaced(t, configOf(t, limited), configOf(t, limited+"settings: {shards: {memoryBudget: 7Gi}}")))
}

var anyBehaviour = rapid.Custom(func(t *rapid.T) Config {
	one := func(values ...string) string { return rapid.SampledFrom(values).Draw(t, "value") }
	count := func() int { return rapid.IntRange(1, 2816).Draw(t, "count") }
	return configOf(t, fmt.Sprintf(`settings: {selector: a=%s, protectedNamespaces: [%s], workers: %d, logLevel: %s, profiling: %s,
  accounts: {imagePullSecrets: [%s]}, offboarding: {gracePeriod: %ds}, shards: {memoryBudget: %dMi, memoryCap: %dMi, sleepAfter: %ds},
  routes: {maxTriggers: %d, maxInFlight: %d, maxConnections: %d, headerTimeout: %ds, maxHeld: %d, holdTimeout: %ds, confine: %s},
  pruner: {enabled: %s}, isolation: %s, isolate: {archives: false, network: %s}, networkPolicy: {enabled: %s}}`,
		one("b", "c"), one("", "vault"), count(), one("info", "debug"), one("true", "false"),
		one("", "registry"), count(), count(), count(), count(),
		count(), count(), count(), count(), count(), count(), one("true", "false"),
		one("null", "true"), one("none", "strict"), one("null", "true"), one("true", "false")))
})

func TestAChangeOfBehaviourReplacesNoPodAndNeedsToReplaceNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, after := anyBehaviour.Draw(t, "before"), anyBehaviour.Draw(t, "after")
		require.Empty(t, replaced(t, before, after))

		stock := anyPod.Draw(t, "pod")
		specOf := func(config Config) string {
			pod, _, sidecar := injected(t, config, stock)
			if sidecar != nil {
				sidecar.Env = slices.DeleteFunc(sidecar.Env, isVariable(names.SettingsEnv))
			}
			return string(mustJSON(pod.Spec))
		}
		require.Equal(t, specOf(before), specOf(after))
	})
}

func TestOneComponentsResourcesReplaceOnlyItsPodAndAreAlwaysValid(t *testing.T) {
	anyResources := rapid.Custom(func(t *rapid.T) corev1.ResourceRequirements {
		// No default is an odd number, so each of these differs from it.
		memory := *resource.NewQuantity(rapid.Int64Range(1<<20, 1<<32).Draw(t, "memory")|1, resource.BinarySI)
		if rapid.Bool().Draw(t, "is a limit") {
			return corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: memory}}
		}
		return corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceMemory: memory}}
	})
	rapid.Check(t, func(t *rapid.T) {
		before, component := configOf(t, ""), rapid.SampledFrom(fission.Components).Draw(t, "component")
		before.Resources = anyResources.Draw(t, "for all")
		own := anyResources.Filter(func(r corev1.ResourceRequirements) bool {
			given := before.Resources.Requests
			if given == nil {
				given = before.Resources.Limits
			}
			return !r.Requests.Memory().Equal(*given.Memory()) && !r.Limits.Memory().Equal(*given.Memory())
		}).Draw(t, "its own")
		after := before
		after.ComponentResources = map[string]corev1.ResourceRequirements{component.Name: own}

		require.Equal(t, []string{component.Name}, replaced(t, before, after))
		got := after.resourcesOf(component)
		require.LessOrEqual(t, got.Requests.Memory().Value(), got.Limits.Memory().Value())
	})
}
