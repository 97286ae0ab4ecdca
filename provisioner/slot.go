package provisioner

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
)

// slot is the place, in every namespace, of one object of the contract.
type slot interface {
	mirror.Source
	fmt.Stringer
	cached(namespace string) Standing
	inspect(ctx context.Context, namespace string) (Standing, error)
	ensure(ctx context.Context, namespace string) (outcome, error)
	remove(ctx context.Context, namespace string, keepAccounts bool) error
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

// shape is what the contract wants of one object.
type shape[T mirror.Object] interface {
	blank() T
	// conform sets the fields that are ours, and leaves what others have added.
	conform(object T)
	conforms(object T) bool
	// serves reports whether someone else's object does the job.
	serves(object T) bool
	// mutable reports whether an update can make the object conform.
	mutable(object T) bool
	// release turns the object into one that is left behind, or reports that it should be deleted.
	release(object T, keepAccounts bool) (kept bool)
}

type typedSlot[T mirror.Object, List runtime.Object] struct {
	*ledger
	kind      string
	shape     shape[T]
	clientset kubernetes.Interface
	in        func(namespace string) typedClient[T, List]
}

func newSlot[T mirror.Object, List runtime.Object](p *Provisioner, kind, name string, s shape[T], in func(string) typedClient[T, List]) *typedSlot[T, List] {
	judge := func(untyped metav1.Object) Standing {
		object, _ := untyped.(T)
		switch {
		case isOurs(object) && isMarked(object) && s.conforms(object):
			return Sound
		case isOurs(object):
			return Drifted
		case s.serves(object):
			return Borrowed
		default:
			return Conflicting
		}
	}
	book := &ledger{name: name, judge: judge, changed: p.options.Changed, entries: map[string]entry{}}
	return &typedSlot[T, List]{ledger: book, kind: kind, shape: s, clientset: p.client, in: in}
}

func (s *typedSlot[T, List]) String() string { return s.kind + "/" + s.name }

// Run watches by name and not by label, so that stripped objects and other people's are seen too.
func (s *typedSlot[T, List]) Run(ctx context.Context) {
	everywhere, byName := s.in(metav1.NamespaceAll), fields.OneTermEqualSelector(metav1.ObjectNameField, s.name).String()
	source := cache.ToListWatcherWithWatchListSemantics(mirror.Persistent(s.String(), &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = byName
			return everywhere.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = byName
			return everywhere.Watch(ctx, options)
		},
	}), s.clientset)
	cache.NewNamedReflector(s.String(), source, s.shape.blank(), s.ledger, 0).RunWithContext(ctx)
}

func (s *typedSlot[T, List]) cached(namespace string) Standing { return s.get(namespace).standing }

func (s *typedSlot[T, List]) inspect(ctx context.Context, namespace string) (Standing, error) {
	_, standing, err := s.read(ctx, namespace)
	return standing, err
}

func (s *typedSlot[T, List]) read(ctx context.Context, namespace string) (T, Standing, error) {
	known := s.get(namespace)
	live, err := s.in(namespace).Get(ctx, s.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		s.forget(namespace, known.version)
		return live, Absent, nil
	}
	if err != nil {
		return live, Absent, err
	}
	return live, s.saw(live), nil
}

// ensure creates with a plain create, since an apply would adopt someone else's object.
func (s *typedSlot[T, List]) ensure(ctx context.Context, namespace string) (outcome, error) {
	if s.cached(namespace) == Absent {
		if err := s.create(ctx, namespace, s.shape.blank()); !apierrors.IsAlreadyExists(err) {
			return created, err
		}
	}
	live, standing, err := s.read(ctx, namespace)
	switch {
	case err != nil || standing.serves():
		return untouched, err
	case standing == Absent:
		return created, s.create(ctx, namespace, s.shape.blank())
	case standing == Conflicting:
		return untouched, report.Problemf(ReasonConflict,
			"%s belongs to someone else and does not grant what Fission needs; nswatcher will not overwrite it. Delete or rename it.", s)
	case s.shape.mutable(live):
		mark(live)
		s.shape.conform(live)
		return corrected, s.update(ctx, live)
	}
	if err := s.delete(ctx, live); err != nil {
		return untouched, err
	}
	successor := s.shape.blank()
	successor.SetLabels(live.GetLabels())
	successor.SetAnnotations(live.GetAnnotations())
	return corrected, s.create(ctx, namespace, successor)
}

// remove reads first, because the cache may lag and only what is ours may go.
func (s *typedSlot[T, List]) remove(ctx context.Context, namespace string, keepAccounts bool) error {
	live, standing, err := s.read(ctx, namespace)
	if err != nil || !standing.isOurs() {
		return err
	}
	if s.shape.release(live, keepAccounts) {
		unmark(live)
		return s.update(ctx, live)
	}
	return s.delete(ctx, live)
}

func (s *typedSlot[T, List]) create(ctx context.Context, namespace string, object T) error {
	object.SetNamespace(namespace)
	object.SetName(s.name)
	mark(object)
	s.shape.conform(object)
	written, err := s.in(namespace).Create(ctx, object, metav1.CreateOptions{})
	if err == nil {
		s.saw(written)
	}
	return err
}

func (s *typedSlot[T, List]) update(ctx context.Context, object T) error {
	written, err := s.in(object.GetNamespace()).Update(ctx, object, metav1.UpdateOptions{})
	if err == nil {
		s.saw(written)
	}
	return err
}

func (s *typedSlot[T, List]) delete(ctx context.Context, object T) error {
	uid, version := object.GetUID(), object.GetResourceVersion()
	err := s.in(object.GetNamespace()).Delete(ctx, s.name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	s.forget(object.GetNamespace(), versionOf(version))
	return nil
}
