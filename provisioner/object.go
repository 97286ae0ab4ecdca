package provisioner

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
)

// managedObject is one object of the contract, such as Role/nswatcher-fetcher, across all namespaces.
type managedObject interface {
	mirror.Source
	fmt.Stringer
	get(namespace string) entry
	cached(namespace string) ObjectState
	inspect(ctx context.Context, namespace string) (ObjectState, error)
	ensure(ctx context.Context, ns *corev1.Namespace) (outcome, error)
	claim(ctx context.Context, ns *corev1.Namespace) error
	remove(ctx context.Context, ns *corev1.Namespace, keepAccounts bool) error
}

type outcome int

const (
	untouched outcome = iota
	created
	corrected
)

type typedClient[T mirror.Object, List runtime.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Create(ctx context.Context, object T, options metav1.CreateOptions) (T, error)
	Update(ctx context.Context, object T, options metav1.UpdateOptions) (T, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
	List(ctx context.Context, options metav1.ListOptions) (List, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// shape is the desired state of one object.
type shape[T mirror.Object] interface {
	blank() T
	// conform sets the fields that nswatcher owns, and keeps what others have added.
	conform(object T)
	conforms(object T) bool
	// isUsable reports whether an object that someone else owns can be used as it is.
	isUsable(object T) bool
	// mutable reports whether an update can make the object conform.
	mutable(object T) bool
	// release prepares the object to stay after offboarding. It returns false if the object should be deleted instead.
	release(object T, keepAccounts bool) (kept bool)
}

type typedObject[T mirror.Object, List runtime.Object] struct {
	*objectCache
	claims    *claims
	kind      string
	shape     shape[T]
	clientset kubernetes.Interface
	in        func(namespace string) typedClient[T, List]
}

func newManagedObject[T mirror.Object, List runtime.Object](p *Provisioner, kind, name string, desired shape[T], in func(string) typedClient[T, List]) *typedObject[T, List] {
	classify := func(untyped metav1.Object) ObjectState {
		object, _ := untyped.(T)
		switch {
		case names.IsMarked(object) && hasLabelAndAnnotation(object) && desired.conforms(object):
			return Sound
		case names.IsMarked(object):
			return Drifted
		case desired.isUsable(object):
			return Borrowed
		default:
			return Conflicting
		}
	}
	store := &objectCache{name: name, classify: classify, changed: p.options.Changed, relist: make(chan struct{}, 1), entries: map[string]entry{}}
	return &typedObject[T, List]{objectCache: store, claims: &p.claims, kind: kind, shape: desired, clientset: p.client, in: in}
}

func (m *typedObject[T, List]) String() string { return m.kind + "/" + m.name }

// Run watches by name instead of by label, to also see objects that lost the label or belong to someone else.
func (m *typedObject[T, List]) Run(ctx context.Context) {
	everywhere, byName := m.in(metav1.NamespaceAll), fields.OneTermEqualSelector(metav1.ObjectNameField, m.name).String()
	source := cache.ToListWatcherWithWatchListSemantics(mirror.Persistent(m.String(), &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = byName
			return everywhere.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = byName
			return everywhere.Watch(ctx, options)
		},
	}), m.clientset)
	for ctx.Err() == nil {
		watching, stop := context.WithCancel(ctx)
		go func() {
			defer stop()
			select {
			case <-m.relist:
			case <-watching.Done():
			}
		}()
		cache.NewNamedReflector(m.String(), source, m.shape.blank(), m.objectCache, 0).RunWithContext(watching)
	}
}

func (m *typedObject[T, List]) cached(namespace string) ObjectState { return m.get(namespace).state }

func (m *typedObject[T, List]) inspect(ctx context.Context, namespace string) (ObjectState, error) {
	_, state, err := m.read(ctx, namespace)
	return state, err
}

func (m *typedObject[T, List]) read(ctx context.Context, namespace string) (T, ObjectState, error) {
	known := m.get(namespace)
	live, err := m.in(namespace).Get(ctx, m.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		m.forget(namespace, known.version)
		return live, Absent, nil
	}
	if err != nil {
		return live, Absent, err
	}
	return live, m.observe(live), nil
}

// ensure creates or repairs the object. It avoids server-side apply, which would take over someone else's object.
func (m *typedObject[T, List]) ensure(ctx context.Context, ns *corev1.Namespace) (outcome, error) {
	if m.cached(ns.Name) == Absent {
		if err := m.create(ctx, ns, m.shape.blank()); !apierrors.IsAlreadyExists(err) {
			return created, err
		}
	}
	live, state, err := m.read(ctx, ns.Name)
	switch {
	case err != nil || state.isUsable():
		return untouched, err
	case state == Absent:
		return created, m.create(ctx, ns, m.shape.blank())
	case state == Conflicting:
		return untouched, report.Problemf(reasons.ObjectConflict,
			"%s belongs to someone else and does not grant what Fission needs; nswatcher will not overwrite it. Delete or rename it.", m)
	case !isCopy(live, ns):
		return corrected, m.correct(ctx, ns, live)
	case m.claims.exhausted(ns, m):
		return untouched, report.Problemf(reasons.ObjectConflict,
			"%s is a copy from another namespace, does not fit this one, and is copied again after each repair. "+
				"Have the controller that copies it skip objects with the annotation %s, and then delete it.", m, names.OwnedAnnotation)
	}
	if err = m.correct(ctx, ns, live); err == nil {
		m.claims.count(ns, m)
	}
	return corrected, err
}

// correct repairs an object that nswatcher owns and annotates it with the namespace's UID.
// If an immutable field is wrong, it recreates the object.
func (m *typedObject[T, List]) correct(ctx context.Context, ns *corev1.Namespace, live T) error {
	if m.shape.mutable(live) {
		mark(live, ns)
		m.shape.conform(live)
		return m.update(ctx, live)
	}
	if err := m.delete(ctx, live); err != nil {
		return err
	}
	successor := m.shape.blank()
	successor.SetLabels(live.GetLabels())
	successor.SetAnnotations(live.GetAnnotations())
	return m.create(ctx, ns, successor)
}

// claim annotates a Sound object with the namespace's UID, and changes nothing else in it.
func (m *typedObject[T, List]) claim(ctx context.Context, ns *corev1.Namespace) error {
	live, state, err := m.read(ctx, ns.Name)
	if err != nil || state != Sound || madeFor(live) == ns.UID {
		return err
	}
	mark(live, ns)
	return m.update(ctx, live)
}

// remove reads the live object first, because the cache may lag and someone else's object must not be deleted.
func (m *typedObject[T, List]) remove(ctx context.Context, ns *corev1.Namespace, keepAccounts bool) error {
	live, state, err := m.read(ctx, ns.Name)
	if err != nil || !state.isOurs() || isCopy(live, ns) {
		return err
	}
	if m.shape.release(live, keepAccounts) {
		unmark(live)
		return m.update(ctx, live)
	}
	return m.delete(ctx, live)
}

func (m *typedObject[T, List]) create(ctx context.Context, ns *corev1.Namespace, object T) error {
	object.SetNamespace(ns.Name)
	object.SetName(m.name)
	mark(object, ns)
	m.shape.conform(object)
	written, err := m.in(ns.Name).Create(ctx, object, metav1.CreateOptions{})
	if err == nil {
		m.observe(written)
	}
	return err
}

func (m *typedObject[T, List]) update(ctx context.Context, object T) error {
	written, err := m.in(object.GetNamespace()).Update(ctx, object, metav1.UpdateOptions{})
	if err == nil {
		m.observe(written)
	}
	return err
}

func (m *typedObject[T, List]) delete(ctx context.Context, object T) error {
	uid, version := object.GetUID(), object.GetResourceVersion()
	err := m.in(object.GetNamespace()).Delete(ctx, m.name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	m.forget(object.GetNamespace(), mirror.VersionOf(version))
	return nil
}
