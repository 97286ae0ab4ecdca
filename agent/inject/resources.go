package inject

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

var (
	// shardsLimit is well above the default budget, so that shards have room to grow and a budget can change with no new pod.
	shardsLimit = resource.MustParse("3Gi")
	// headroom is for the sidecar itself, on top of a larger budget.
	headroom = resource.MustParse("256Mi")
)

// resourcesOf lays the values for one component over those for all, and those over the defaults.
func (c Config) resourcesOf(component fission.Component) corev1.ResourceRequirements {
	given := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}, Claims: c.Resources.Claims}
	for _, layer := range []corev1.ResourceRequirements{c.Resources, c.ComponentResources[component.Name]} {
		maps.Copy(given.Requests, layer.Requests)
		maps.Copy(given.Limits, layer.Limits)
	}
	requests, limit := c.defaultsOf(component)
	// A default gives way to a value that it would contradict.
	for name, request := range requests {
		if _, isSet := given.Requests[name]; !isSet {
			if most, limited := given.Limits[name]; limited && most.Cmp(request) < 0 {
				request = most
			}
			given.Requests[name] = request
		}
	}
	if _, isSet := given.Limits[corev1.ResourceMemory]; !isSet {
		given.Limits[corev1.ResourceMemory] = larger(limit, *given.Requests.Memory())
	}
	return *given.DeepCopy()
}

func (c Config) defaultsOf(component fission.Component) (requests corev1.ResourceList, memoryLimit resource.Quantity) {
	request := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
	}
	withShards := c.Settings.Shards.MemoryBudget.DeepCopy()
	withShards.Add(headroom)
	withShards = larger(shardsLimit, withShards)
	switch {
	case component == fission.Executor:
		return request("50m", "256Mi"), withShards
	case component == fission.Router && c.Settings.Routes.Engine == settings.StockEngine:
		return request("50m", "256Mi"), withShards
	case component == fission.Router:
		return request("50m", "96Mi"), resource.MustParse("1Gi")
	case component == fission.Storage:
		return request("5m", "24Mi"), resource.MustParse("256Mi")
	default:
		return request("5m", "32Mi"), withShards
	}
}

func larger(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) >= 0 {
		return a
	}
	return b
}
