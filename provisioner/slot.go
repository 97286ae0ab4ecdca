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

	"nswatcher/internal/mirror"
	"nswatcher/internal/names"
	"nswatcher/internal/report"
)

// slot is the place, in every namespace, of one object of the contract.
type slot interface {
	mirror.Source
	fmt.Stringer
	get(namespace string) entry
	cached(namespace string) Standing
	inspect(ctx context.Context, namespace string) (Standing, error)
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
	claims    *claims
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
	book := &ledger{name: name, judge: judge, changed: p.options.Changed, outdated: make(chan struct{}, 1), entries: map[string]entry{}}
	return &typedSlot[T, List]{ledger: book, claims: &p.claims, kind: kind, shape: s, clientset: p.client, in: in}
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
	for ctx.Err() == nil {
		watching, stop := context.WithCancel(ctx)
		go func() {
			defer stop()
			select {
			case <-s.outdated:
			case <-watching.Done():
			}
		}()
		cache.NewNamedReflector(s.String(), source, s.shape.blank(), s.ledger, 0).RunWithContext(watching)
	}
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
func (s *typedSlot[T, List]) ensure(ctx context.Context, ns *corev1.Namespace) (outcome, error) {
	if s.cached(ns.Name) == Absent {
		if err := s.create(ctx, ns, s.shape.blank()); !apierrors.IsAlreadyExists(err) {
			return created, err
		}
	}
	live, standing, err := s.read(ctx, ns.Name)
	switch {
	case err != nil || standing.serves():
		return untouched, err
	case standing == Absent:
		return created, s.create(ctx, ns, s.shape.blank())
	case standing == Conflicting:
		return untouched, report.Problemf(ReasonConflict,
			"%s belongs to someone else and does not grant what Fission needs; nswatcher will not overwrite it. Delete or rename it.", s)
	case !isCopy(live, ns):
		return corrected, s.correct(ctx, ns, live)
	case s.claims.exhausted(ns, s):
		return untouched, report.Problemf(ReasonConflict,
			"%s is a copy from another namespace, does not fit this one, and is copied again after each repair. "+
				"Have the controller that copies it skip objects with the annotation %s, and then delete it.", s, names.OwnedAnnotation)
	}
	if err = s.correct(ctx, ns, live); err == nil {
		s.claims.count(ns, s)
	}
	return corrected, err
}

// correct makes an object with our marks conform, and ties it to the namespace.
func (s *typedSlot[T, List]) correct(ctx context.Context, ns *corev1.Namespace, live T) error {
	if s.shape.mutable(live) {
		mark(live, ns)
		s.shape.conform(live)
		return s.update(ctx, live)
	}
	if err := s.delete(ctx, live); err != nil {
		return err
	}
	successor := s.shape.blank()
	successor.SetLabels(live.GetLabels())
	successor.SetAnnotations(live.GetAnnotations())
	return s.create(ctx, ns, successor)
}

// claim ties a sound object to the namespace, and changes nothing else in it.
func (s *typedSlot[T, List]) claim(ctx context.Context, ns *corev1.Namespace) error {
	live, standing, err := s.read(ctx, ns.Name)
	if err != nil || standing != Sound || madeFor(live) == ns.UID {
		return err
	}
	mark(live, ns)
	return s.update(ctx, live)
}

// remove reads first, because the cache may lag and only what is ours may go.
func (s *typedSlot[T, List]) remove(ctx context.Context, ns *corev1.Namespace, keepAccounts bool) error {
	live, standing, err := s.read(ctx, ns.Name)
	if err != nil || !standing.isOurs() || isCopy(live, ns) {
		return err
	}
	if s.shape.release(live, keepAccounts) {
		unmark(live)
		return s.update(ctx, live)
	}
	return s.delete(ctx, live)
}

func (s *typedSlot[T, List]) create(ctx context.Context, ns *corev1.Namespace, object T) error {
	object.SetNamespace(ns.Name)
	object.SetName(s.name)
	mark(object, ns)
	s.shape.conform(object)
	written, err := s.in(ns.Name).Create(ctx, object, metav1.CreateOptions{})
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
	s.forget(object.GetNamespace(), mirror.VersionOf(version))
	return nil
}
