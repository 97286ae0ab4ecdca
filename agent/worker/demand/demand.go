// Package demand reads, from Fission's objects, what they ask of its components.
package demand

import (
	"context"
	"slices"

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

// Kind is one of Fission's kinds.
type Kind interface {
	Watch(config *rest.Config) (Watch, error)
	// List reads one namespace once.
	List(ctx context.Context, config *rest.Config, namespace string) ([]Demand, error)
}

// Has reports whether any of the demands is for the component.
func Has(demands []Demand, c fission.Component) bool {
	return slices.ContainsFunc(demands, func(d Demand) bool { return slices.Contains(d.ServedBy, c) })
}

// kindOf ties a kind to the rule that reads its objects. The rule returns the zero Demand for an
// object that needs nothing, and leaves Object unset.
func kindOf[Spec any](kind fission.Kind[Spec], rule func(*fission.Object[Spec]) Demand) Kind {
	return ruled[Spec]{kind: kind, rule: rule}
}

type ruled[Spec any] struct {
	kind fission.Kind[Spec]
	rule func(*fission.Object[Spec]) Demand
}

func (r ruled[Spec]) Watch(config *rest.Config) (Watch, error) {
	objects, err := r.kind.Mirror(config)
	if err != nil {
		return nil, err
	}
	return watch[Spec]{Mirror: objects, ruled: r}, nil
}

func (r ruled[Spec]) List(ctx context.Context, config *rest.Config, namespace string) ([]Demand, error) {
	objects, err := r.kind.List(ctx, config, namespace)
	return r.demandsOf(objects), err
}

func (r ruled[Spec]) demandsOf(objects []*fission.Object[Spec]) []Demand {
	var demands []Demand
	for _, object := range objects {
		if demand := r.rule(object); len(demand.ServedBy) > 0 || demand.Impossible != "" {
			demand.Object = r.kind.Reference(object)
			demands = append(demands, demand)
		}
	}
	return demands
}

type watch[Spec any] struct {
	*mirror.Mirror[*fission.Object[Spec]]
	ruled ruled[Spec]
}

func (w watch[Spec]) Demands(namespace string) []Demand { return w.ruled.demandsOf(w.In(namespace)) }
