package injection

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"nswatcher/internal/fission"
)

var (
	// shardsLimit is the default memory limit. It is well above the default budget, so that shards can grow and a budget change needs no new pod.
	shardsLimit = resource.MustParse("3Gi")
	// headroom is memory for the sidecar itself. It is added to a budget that outgrows shardsLimit.
	headroom = resource.MustParse("256Mi")
)

// resourcesOf merges the defaults, Resources and ComponentResources, in that order.
// If a request would exceed its limit, the earlier of the two is set to the later.
func (c Config) resourcesOf(component fission.Component) corev1.ResourceRequirements {
	all := c.defaultsOf(component)
	all.Claims = c.Resources.Claims
	for _, layer := range []corev1.ResourceRequirements{c.Resources, c.ComponentResources[component.Name]} {
		for name, limit := range layer.Limits {
			all.Limits[name] = limit
			if request := all.Requests[name]; request.Cmp(limit) > 0 {
				all.Requests[name] = limit
			}
		}
		for name, request := range layer.Requests {
			all.Requests[name] = request
			if limit, limited := all.Limits[name]; limited && request.Cmp(limit) > 0 {
				all.Limits[name] = request
			}
		}
	}
	return *all.DeepCopy()
}

func (c Config) defaultsOf(component fission.Component) corev1.ResourceRequirements {
	of := func(cpu, memory string, limit resource.Quantity) corev1.ResourceRequirements {
		return corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: limit},
		}
	}
	withShards := c.Settings.Shards.MemoryBudget.DeepCopy()
	withShards.Add(headroom)
	if withShards.Cmp(shardsLimit) <= 0 {
		withShards = shardsLimit
	}
	switch component {
	case fission.Executor:
		return of("50m", "128Mi", resource.MustParse("1Gi"))
	case fission.Router:
		return of("50m", "96Mi", resource.MustParse("1Gi"))
	case fission.Storage:
		return of("5m", "32Mi", resource.MustParse("256Mi"))
	default:
		return of("5m", "32Mi", withShards)
	}
}

// validateResources rejects values that would make the API server reject every new Fission pod.
func (c Config) validateResources() error {
	layers := map[string]corev1.ResourceRequirements{"sidecar.resources": c.Resources, "standbys.resources": c.Settings.Standbys.Resources}
	for name, resources := range c.ComponentResources {
		if _, known := fission.ComponentNamed(name); !known {
			return fmt.Errorf("sidecar.componentResources names %q, which is not a Fission component: use a name such as executor or router", name)
		}
		layers["sidecar.componentResources."+name] = resources
	}
	for key, layer := range layers {
		for name, limit := range layer.Limits {
			if request := layer.Requests[name]; request.Cmp(limit) > 0 {
				return fmt.Errorf("%s requests %s of %s, which is above its limit of %s: lower the request or raise the limit", key, &request, name, &limit)
			}
		}
	}
	return nil
}
