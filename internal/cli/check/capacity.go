package check

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

// capacity reports namespaces that are waiting for memory. It reads their conditions, so it needs no access to pods/proxy.
func (c *cluster) capacity(context.Context) []finding {
	const id check = "capacity"
	if c.serving() != fission.BySidecars {
		return nil
	}
	namespaces, err := c.namespaces()
	if err != nil {
		return []finding{id.unknown("whether a namespace is waiting for memory", err)}
	}
	var findings []finding
	for i := range namespaces {
		namespace := &namespaces[i]
		// If the user named namespaces, a problem in any other namespace is only a warning.
		report := id.fail
		if named := c.namedTenants(); len(named) > 0 && !slices.Contains(named, namespace.Name) {
			report = id.warn
		}
		for _, component := range fission.Components {
			if found := condition.Find(namespace, condition.Shard(component)); found.Reason == reasons.MemoryBudgetExhausted && namespace.DeletionTimestamp == nil {
				findings = append(findings, report("namespace %s is waiting for memory for its %s shard", namespace.Name, component.Name).
					withSymptom("Fission's "+component.Name+" does not serve it").withFix("%s", condition.WithoutTrace(found.Message)))
			}
		}
	}
	return orPass(findings, id.pass("no namespace is waiting for memory"))
}

// memoryBudget warns of each component whose sidecar's memory limit is too low for shards.memoryBudget.
func (c *cluster) memoryBudget(context.Context) []finding {
	const id check = "memory-budget"
	if c.serving() != fission.BySidecars {
		return nil
	}
	pods, err := c.pods()
	if err != nil {
		return []finding{id.unknown("whether the sidecars have the memory for their shards", err)}
	}
	limits := c.injected.Settings.Shards
	var findings []finding
	for i := range pods {
		component, _ := injection.FissionContainerOf(&pods[i])
		sidecar := injection.SidecarOf(&pods[i])
		if sidecar == nil || !component.ServesNamespaces || component == fission.Router || component == fission.Executor || component == fission.Timer {
			continue
		}
		limit := sidecar.Resources.Limits.Memory()
		if budget := usage.BudgetWithin(limits.MemoryBudget.Value(), limit.Value()); budget < limits.MemoryBudget.Value() {
			findings = append(findings, id.warn("the memory limit of the %s's sidecar, %s, reduces shards.memoryBudget from %s to %s",
				component.Name, limit, &limits.MemoryBudget, resource.NewQuantity(budget, resource.BinarySI)).
				withSymptom("namespaces wait for memory before the budget that you set is used").
				withFix("raise sidecar.componentResources.%s.limits.memory, or lower shards.memoryBudget, in nswatcher's Helm values", component.Name))
		}
	}
	// The replicas of a component are adjacent in the list, so Compact removes their duplicate findings.
	return orPass(slices.Compact(findings), id.pass("each sidecar's memory limit has room for the shards' budget of %s", &limits.MemoryBudget))
}
