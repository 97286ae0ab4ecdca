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

// resourcesOf is resourcesBeside for a Fission container that has no resources.
func (c Config) resourcesOf(component fission.Component) corev1.ResourceRequirements {
	return c.resourcesBeside(component, corev1.ResourceRequirements{})
}

// resourcesBeside merges the defaults, what the router's sidecar follows of its Fission container, Resources and ComponentResources, in that order.
// If a request would exceed its limit, the earlier of the two is set to the later.
func (c Config) resourcesBeside(component fission.Component, fissions corev1.ResourceRequirements) corev1.ResourceRequirements {
	all := c.defaultsOf(component)
	var followed corev1.ResourceRequirements
	if component == fission.Router {
		followed = followRouter(fissions, all)
	}
	all.Claims = c.Resources.Claims
	for _, layer := range []corev1.ResourceRequirements{followed, c.Resources, c.ComponentResources[component.Name]} {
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

// followed is empty where the sidecar leaves the calls to the Fission container.
func (c Config) followed(container *corev1.Container) corev1.ResourceRequirements {
	if !c.takesOverPorts(container) {
		return corev1.ResourceRequirements{}
	}
	return container.Resources
}

// followRouter gives the sidecar the CPU that was meant for the router's work, which it does. Memory is only ever raised,
// because the sidecar also holds every managed namespace's routes.
func followRouter(router, defaults corev1.ResourceRequirements) corev1.ResourceRequirements {
	follow := func(theirs, usual corev1.ResourceList) corev1.ResourceList {
		list := corev1.ResourceList{}
		if cpu, isSet := theirs[corev1.ResourceCPU]; isSet {
			list[corev1.ResourceCPU] = cpu
		}
		if theirs.Memory().Cmp(*usual.Memory()) > 0 {
			list[corev1.ResourceMemory] = *theirs.Memory()
		}
		return list
	}
	return corev1.ResourceRequirements{Requests: follow(router.Requests, defaults.Requests), Limits: follow(router.Limits, defaults.Limits)}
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
		return of("100m", "128Mi", resource.MustParse("1Gi"))
	case fission.Timer:
		return of("5m", "32Mi", resource.MustParse("512Mi"))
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
