package executor

import (
	"context"
	"slices"

	"nswatcher/agent/worker/demand"
	"nswatcher/internal/fission"
)

// watchDemands does not hold onboarding back: a kind that cannot be read delays only its own component.
func (r *role) watchDemands() error {
	for _, kind := range demand.All {
		watch, err := kind.Watch(r.Config)
		if err != nil {
			return err
		}
		watch.OnNamespaceChange(r.Queue.Add)
		r.Go(func(ctx context.Context) error { watch.Run(ctx); return nil })
		r.demands = append(r.demands, watch)
	}
	return nil
}

// componentsFor picks the components to bind. With shards, one is bound when it first has work in the
// namespace, and stays so: its shard waits for the binding, and most namespaces never need most of them.
// A host cannot be made to wait, so without shards all are bound at once.
func (r *role) componentsFor(namespace string) []fission.Component {
	installed := r.Install.Components()
	if r.Serving != fission.ByShards {
		return installed
	}
	var demands []demand.Demand
	for _, watch := range r.demands {
		demands = append(demands, watch.Demands(namespace)...)
	}
	return slices.DeleteFunc(installed, func(c fission.Component) bool {
		return !demand.Has(demands, c) && !r.provisioner.HasBound(namespace, c)
	})
}
