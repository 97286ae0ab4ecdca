// Package demand reads, from Fission's objects, what they ask of its components.
package demand

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

// Demand is what one object needs.
type Demand struct {
	Object *corev1.ObjectReference
	// ServedBy lists the components that act on the object. Any one of them is enough.
	ServedBy []fission.Component
	// Underway marks work that Fission never takes up again once it is interrupted.
	Underway bool
	// Impossible, if set, gives the cause and the cure of why no shard can serve the object.
	Impossible string
}

// Watch follows one kind in all namespaces.
type Watch interface {
	mirror.Source
	OnNamespaceChange(handle func(namespace string))
	Demands(namespace string) []Demand
}

// Kind makes the Watch for one of Fission's kinds.
type Kind func(config *rest.Config) (Watch, error)

// kindOf ties a kind to the rule that reads its objects. The rule returns the zero Demand for an
// object that needs nothing, and leaves Object unset.
func kindOf[Spec any](kind fission.Kind[Spec], rule func(*fission.Object[Spec]) Demand) Kind {
	return func(config *rest.Config) (Watch, error) {
		objects, err := kind.Mirror(config)
		if err != nil {
			return nil, err
		}
		return watch[Spec]{Mirror: objects, kind: kind, rule: rule}, nil
	}
}

type watch[Spec any] struct {
	*mirror.Mirror[*fission.Object[Spec]]
	kind fission.Kind[Spec]
	rule func(*fission.Object[Spec]) Demand
}

func (w watch[Spec]) Demands(namespace string) []Demand {
	var demands []Demand
	for _, object := range w.In(namespace) {
		if demand := w.rule(object); len(demand.ServedBy) > 0 || demand.Impossible != "" {
			demand.Object = w.kind.Reference(object)
			demands = append(demands, demand)
		}
	}
	return demands
}
