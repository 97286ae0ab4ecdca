package executor

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/agent/executor/template"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
)

// repairPause is the least time between our write of an object and its repair, in case another controller keeps changing it.
const repairPause = 2 * time.Second

type objectKey struct{ kind, name string }

// writtenObject is an object as it was when it was last known to be right.
type writtenObject struct {
	uid     types.UID
	version mirror.Version
	// digest covers the spec with all that the API server and webhooks have added.
	digest string
	at     time.Time
}

type objectClient[T mirror.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// kind writes the objects of one kind in one namespace.
type kind[T mirror.Object] struct {
	*writer
	name   string
	cache  *mirror.Mirror[T]
	client objectClient[T]
	trim   func(T)
	// setSpec gives the live object the wanted spec. It returns false if the object has to be created again.
	setSpec func(live, wanted T) bool
	// isScaled and scale are only for Deployments.
	isScaled func(live, wanted T) bool
	scale    func(live, wanted T)
}

// ensure makes no request unless the object is missing, is asked to be different, or has been edited.
func (k kind[T]) ensure(ctx context.Context, wanted T) error {
	key := objectKey{k.name, wanted.GetName()}
	last := k.written[key]
	cached, found := k.cache.Get(k.namespace, key.name)
	needsRepair := !found
	if found {
		if mirror.VersionOf(cached.GetResourceVersion()) < last.version || cached.GetDeletionTimestamp() != nil {
			return nil // A watch event follows.
		}
		needsRepair = last.uid == cached.GetUID() && last.digest != cached.GetAnnotations()[liveDigest]
		if !needsRepair && k.isAsAsked(cached, wanted) {
			k.written[key] = writtenObject{uid: cached.GetUID(), digest: cached.GetAnnotations()[liveDigest], at: last.at}
			return nil
		}
	}
	if wait := repairPause - time.Since(last.at); needsRepair && wait > 0 {
		k.workloadWork.AddAfter(k.namespace, wait)
		return nil
	}
	if !k.mayWrite() {
		return nil
	}
	err := k.write(ctx, wanted, found, needsRepair)
	if err == nil && needsRepair && last.uid != "" {
		k.Reporter.Normal(ctx, k.aboutNamespace(), reasons.Repaired, fmt.Sprintf("Restored %s %s, which had been changed or deleted.", k.name, key.name))
	}
	return k.explain(err)
}

func (k kind[T]) lastUID(name string) types.UID { return k.written[objectKey{k.name, name}].uid }

func (k kind[T]) aboutNamespace() *corev1.ObjectReference {
	return report.About(cmp.Or(k.Namespaces.Find(k.namespace), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: k.namespace}}))
}

func (k kind[T]) isAsAsked(cached, wanted T) bool {
	return includes(cached.GetLabels(), wanted.GetLabels()) && includes(cached.GetAnnotations(), wanted.GetAnnotations()) && (k.isScaled == nil || k.isScaled(cached, wanted))
}

func includes(all, some labels.Set) bool { return labels.SelectorFromValidatedSet(some).Matches(all) }

func (k kind[T]) mayWrite() bool {
	if k.writes.Allow() {
		return true
	}
	k.workloadWork.AddAfter(k.namespace, time.Second)
	return false
}

func (k kind[T]) write(ctx context.Context, wanted T, exists, needsRepair bool) (err error) {
	var result T
	if !exists {
		// An object that has lost its labels is missing from the cache.
		result, err = k.client.Create(ctx, wanted, metav1.CreateOptions{FieldManager: names.Product})
		exists = apierrors.IsAlreadyExists(err)
	}
	if exists {
		result, err = k.update(ctx, wanted, needsRepair)
	}
	if err == nil {
		k.trim(result)
		k.written[objectKey{k.name, wanted.GetName()}] = writtenObject{
			uid: result.GetUID(), version: mirror.VersionOf(result.GetResourceVersion()), digest: result.GetAnnotations()[liveDigest], at: time.Now(),
		}
	}
	return err
}

func (k kind[T]) update(ctx context.Context, wanted T, needsRepair bool) (T, error) {
	live, err := k.client.Get(ctx, wanted.GetName(), metav1.GetOptions{})
	if err != nil {
		return live, err
	}
	if live.GetAnnotations()[fission.InstanceAnnotation] == "" && live.GetLabels()[fission.ExecutorTypeLabel] == "" {
		return live, report.Problemf(reasons.ObjectConflict, "%s %s exists, and no executor made it: delete it", k.name, live.GetName())
	}
	isOutdated := live.GetAnnotations()[template.SpecAnnotation] != wanted.GetAnnotations()[template.SpecAnnotation]
	if (needsRepair || isOutdated) && !k.setSpec(live, wanted) {
		if err := k.delete(ctx, live); err != nil {
			return live, err
		}
		return k.client.Create(ctx, wanted, metav1.CreateOptions{FieldManager: names.Product})
	}
	if k.scale != nil {
		k.scale(live, wanted)
	}
	live.SetLabels(labels.Merge(live.GetLabels(), wanted.GetLabels()))
	live.SetAnnotations(labels.Merge(live.GetAnnotations(), wanted.GetAnnotations()))
	live.SetOwnerReferences(wanted.GetOwnerReferences())
	return k.client.Update(ctx, live, metav1.UpdateOptions{FieldManager: names.Product})
}

// explain turns a refusal into a Problem, which the tenant gets to see.
func (k kind[T]) explain(err error) error {
	switch {
	case err == nil, apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
		return &report.Problem{Reason: reasons.InvalidSpec, Err: err}
	case apierrors.IsForbidden(err):
		return &report.Problem{Reason: reasons.PodsRefused, Err: err}
	default:
		return fmt.Errorf("writing a %s: %w", k.name, err)
	}
}

// prune deletes the objects that an executor has made and that nothing asks for, such as the pools of Fission's executor.
func (k kind[T]) prune(ctx context.Context) error {
	for _, object := range k.cache.In(k.namespace) {
		isUnwanted := !k.wanted.Has(object.GetName()) && object.GetAnnotations()[fission.InstanceAnnotation] != "" && object.GetDeletionTimestamp() == nil
		if isUnwanted && k.mayWrite() {
			if err := k.delete(ctx, object); err != nil {
				return fmt.Errorf("deleting %s %s: %w", k.name, object.GetName(), err)
			}
		}
	}
	return nil
}

func (k kind[T]) delete(ctx context.Context, object T) error {
	if err := k.client.Delete(ctx, object.GetName(), *metav1.NewPreconditionDeleteOptions(string(object.GetUID()))); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
