package onboarding

import (
	"slices"

	"nswatcher/internal/fission"
)

// watchNeeds watches the objects that give a component work. Onboarding does not wait for these
// watches, so a kind that cannot be read delays only its own component.
func (r *role) watchNeeds() error {
	if r.Serving != fission.BySidecars {
		return nil
	}
	r.needs = []fission.NeedWatch{r.Executor.Packages}
	for _, kind := range fission.NeedsWithoutPackages {
		watch, err := kind.Watch(r.Config)
		if err != nil {
			return err
		}
		r.needs = append(r.needs, watch)
		watch.OnNamespaceChange(r.Queue.Add)
		r.Tasks.WatchInBackground(watch)
	}
	return nil
}

// componentsFor picks the components that get a RoleBinding. With shards, a component gets one when it first has work in
// the namespace, and keeps it: its shard waits for the binding, and most namespaces never use most components. A Fission
// container cannot be made to wait, so without shards all components are bound at once.
func (r *role) componentsFor(namespace string) []fission.Component {
	installed := r.Install.Components()
	if r.Serving != fission.BySidecars {
		return installed
	}
	needs := fission.NeedsIn(r.needs, namespace)
	return slices.DeleteFunc(installed, func(c fission.Component) bool {
		return !fission.IsNeeded(needs, c) && !r.backend.HasBound(namespace, c)
	})
}
