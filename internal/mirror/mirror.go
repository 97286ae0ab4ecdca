// Package mirror wraps a client-go informer in a typed cache, a Mirror, that keeps only the fields in use.
// The sidecars and the injector build their watches on it. It decodes lists one object at a time to save
// memory, and retries quickly after an API server outage.
package mirror

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// Object is a pointer to a Kubernetes object.
type Object interface {
	comparable
	metav1.Object
	runtime.Object
}

// Source is a Mirror of any type.
type Source interface {
	Run(ctx context.Context)
	HasSynced() bool
	// AwaitSync returns false if ctx ends first.
	AwaitSync(ctx context.Context) bool
}

// AwaitSync returns false if ctx ends before all mirrors are synced.
func AwaitSync(ctx context.Context, mirrors ...Source) bool {
	return !slices.ContainsFunc(mirrors, func(m Source) bool { return !m.AwaitSync(ctx) })
}

// Mirror caches the objects of one watch. They are shared, so do not modify them.
type Mirror[T Object] struct {
	informer cache.SharedIndexInformer
	handlers []cache.ResourceEventHandlerRegistration
}

// New mirrors a list and watch. trim, if not nil, drops the fields that nobody reads, and may see an object twice.
func New[T Object](source cache.ListerWatcher, example T, trim func(T)) *Mirror[T] {
	return NewWithManagedFields(source, example, func(object T) {
		object.SetManagedFields(nil)
		if trim != nil {
			trim(object)
		}
	})
}

// NewWithManagedFields is New for a trim that decides by itself which managed fields to keep.
func NewWithManagedFields[T Object](source cache.ListerWatcher, example T, trim func(T)) *Mirror[T] {
	shrink := func(object T) {
		delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
		trim(object)
	}
	if selected, ok := source.(selection); ok {
		source = trimming(selected, example, shrink)
	}
	informer := cache.NewSharedIndexInformer(source, example, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	utilruntime.Must(informer.SetTransform(func(item any) (any, error) {
		if object, ok := item.(T); ok {
			shrink(object)
		}
		return item, nil
	}))
	return &Mirror[T]{informer: informer}
}

// OnChange adds a handler, before Run. before is nil for a new object, and after for a deleted one.
func (m *Mirror[T]) OnChange(handle func(before, after T)) {
	var none T
	registration, err := m.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { handle(none, typed[T](item)) },
		UpdateFunc: func(before, after any) { handle(typed[T](before), typed[T](after)) },
		DeleteFunc: func(item any) { handle(typed[T](item), none) },
	})
	utilruntime.Must(err)
	m.handlers = append(m.handlers, registration)
}

// OnNamespaceChange adds a handler that receives only the namespace of each changed object.
func (m *Mirror[T]) OnNamespaceChange(handle func(namespace string)) {
	var none T
	m.OnChange(func(before, after T) {
		if after == none {
			after = before
		}
		handle(after.GetNamespace())
	})
}

// Run keeps the mirror up to date until ctx ends.
func (m *Mirror[T]) Run(ctx context.Context) { m.informer.RunWithContext(ctx) }

// HasSynced reports whether the first list has been delivered to the cache and to every handler.
func (m *Mirror[T]) HasSynced() bool {
	for _, handler := range m.handlers {
		if !handler.HasSynced() {
			return false
		}
	}
	return m.informer.HasSynced()
}

// AwaitSync waits until HasSynced is true.
func (m *Mirror[T]) AwaitSync(ctx context.Context) bool {
	parts := []cache.DoneChecker{m.informer.HasSyncedChecker()}
	for _, handler := range m.handlers {
		parts = append(parts, handler.HasSyncedChecker())
	}
	return cache.WaitFor(ctx, "", parts...)
}

// Get finds one object. A cluster-scoped one has an empty namespace.
func (m *Mirror[T]) Get(namespace, name string) (T, bool) {
	item, found, _ := m.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	return typed[T](item), found
}

// In lists the objects of one namespace, in no order.
func (m *Mirror[T]) In(namespace string) []T {
	items, _ := m.informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
	return allTyped[T](items)
}

// All lists every object, in no order.
func (m *Mirror[T]) All() []T { return allTyped[T](m.informer.GetStore().List()) }

func typed[T Object](item any) T {
	if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
		item = tombstone.Obj
	}
	object, _ := item.(T)
	return object
}

func allTyped[T Object](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = typed[T](item)
	}
	return objects
}
