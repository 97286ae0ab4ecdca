package executor

import (
	"context"
	"slices"

	"nswatcher/agent/worker/demand"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

// watchDemands does not hold onboarding back: a kind that cannot be read delays only its own component.
func (r *role) watchDemands() (err error) {
	if r.packages, err = demand.WatchPackages(r.Config); err != nil {
		return err
	}
	r.demands = []demand.Watch{r.packages}
	for _, kind := range demand.WithoutPackages {
		watch, err := kind.Watch(r.Config)
		if err != nil {
			return err
		}
		r.demands = append(r.demands, watch)
	}
	for _, watch := range r.demands {
		watch.OnNamespaceChange(r.Queue.Add)
		r.watchInBackground(watch)
	}
	return nil
}

// watchInBackground is Watch for a mirror that Reconcile does not wait for.
func (r *role) watchInBackground(source mirror.Source) {
	r.Go(func(ctx context.Context) error { source.Run(ctx); return nil })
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
