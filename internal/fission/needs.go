package fission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"nswatcher/internal/mirror"
)

// Need says which component an object needs: a TimeTrigger needs the timer, for example.
type Need struct {
	Object *corev1.ObjectReference
	// ServedBy lists the components that act on the object. Any one of them is enough.
	ServedBy []Component
	// Underway marks work in progress that Fission does not resume after an interruption.
	Underway bool
	// Impossible, if set, says why no shard can serve the object and how to fix that.
	Impossible string
}

// NeedWatch follows the Needs of one kind in all namespaces.
type NeedWatch interface {
	mirror.Source
	OnNamespaceChange(handle func(namespace string))
	Needs(namespace string) []Need
}

// NeedKind is one of Fission's kinds whose objects give a component work.
type NeedKind interface {
	Watch(config *rest.Config) (NeedWatch, error)
	// List reads one namespace once.
	List(ctx context.Context, config *rest.Config, namespace string) ([]Need, error)
}

// NeedsIn collects the Needs of a namespace's objects.
func NeedsIn(watches []NeedWatch, namespace string) (needs []Need) {
	for _, watch := range watches {
		needs = append(needs, watch.Needs(namespace)...)
	}
	return needs
}

// IsNeeded reports whether any of the needs is for the component.
func IsNeeded(needs []Need, c Component) bool {
	return slices.ContainsFunc(needs, func(d Need) bool { return slices.Contains(d.ServedBy, c) })
}

// kindOf pairs a kind with the rule that computes its objects' Need. The rule returns the zero Need for an
// object that needs nothing, and leaves Object unset.
func kindOf[Spec any](kind Kind[Spec], rule func(*Object[Spec]) Need) NeedKind {
	return kindRule[Spec]{kind: kind, rule: rule}
}

type kindRule[Spec any] struct {
	kind Kind[Spec]
	rule func(*Object[Spec]) Need
}

func (r kindRule[Spec]) Watch(config *rest.Config) (NeedWatch, error) {
	objects, err := r.kind.Mirror(config)
	if err != nil {
		return nil, err
	}
	return needWatch[Spec]{Mirror: objects, kindRule: r}, nil
}

func (r kindRule[Spec]) List(ctx context.Context, config *rest.Config, namespace string) ([]Need, error) {
	objects, err := r.kind.List(ctx, config, namespace)
	return r.needsOf(objects), err
}

func (r kindRule[Spec]) needsOf(objects []*Object[Spec]) []Need {
	var needs []Need
	for _, object := range objects {
		if need := r.rule(object); len(need.ServedBy) > 0 || need.Impossible != "" {
			need.Object = r.kind.Reference(object)
			needs = append(needs, need)
		}
	}
	return needs
}

type needWatch[Spec any] struct {
	*mirror.Mirror[*Object[Spec]]
	kindRule kindRule[Spec]
}

func (w needWatch[Spec]) Needs(namespace string) []Need { return w.kindRule.needsOf(w.In(namespace)) }
