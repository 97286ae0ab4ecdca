// Package demand works out which Fission component each Fission object needs: a TimeTrigger needs the timer, for example.
// The worker and executor roles use it to run shards and grant permissions only where there is work.
// Packages check, unserved and watchdog use it to report objects that nothing serves.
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
	// Underway marks work in progress that Fission does not resume after an interruption.
	Underway bool
	// Impossible, if set, says why no shard can serve the object and how to fix that.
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

// kindOf pairs a kind with the rule that computes its objects' Demand. The rule returns the zero Demand for an
// object that needs nothing, and leaves Object unset.
func kindOf[Spec any](kind fission.Kind[Spec], rule func(*fission.Object[Spec]) Demand) Kind {
	return kindRule[Spec]{kind: kind, rule: rule}
}

type kindRule[Spec any] struct {
	kind fission.Kind[Spec]
	rule func(*fission.Object[Spec]) Demand
}

func (r kindRule[Spec]) Watch(config *rest.Config) (Watch, error) {
	objects, err := r.kind.Mirror(config)
	if err != nil {
		return nil, err
	}
	return watch[Spec]{Mirror: objects, kindRule: r}, nil
}

func (r kindRule[Spec]) List(ctx context.Context, config *rest.Config, namespace string) ([]Demand, error) {
	objects, err := r.kind.List(ctx, config, namespace)
	return r.demandsOf(objects), err
}

func (r kindRule[Spec]) demandsOf(objects []*fission.Object[Spec]) []Demand {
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
	kindRule kindRule[Spec]
}

func (w watch[Spec]) Demands(namespace string) []Demand { return w.kindRule.demandsOf(w.In(namespace)) }
