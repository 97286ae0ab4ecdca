package executor

import (
	"context"
	"slices"

	"nswatcher/agent/worker/demand"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

// watchDemands watches the objects that give a component work. Onboarding does not wait for these
// watches, so a kind that cannot be read delays only its own component.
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

// componentsFor picks the components that get a RoleBinding. With shards, a component gets one when it first has work in
// the namespace, and keeps it: its shard waits for the binding, and most namespaces never use most components. A Fission
// container cannot be made to wait, so without shards all components are bound at once.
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
