package router

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

// ingressKeeper reconciles the Ingresses of managed triggers when there are no router shards to do so.
type ingressKeeper struct {
	*routes
	existing *mirror.Mirror[*networkingv1.Ingress]

	mu sync.Mutex
	// applied holds, by namespace and name, the trigger's resourceVersion when its Ingress was last reconciled.
	// As with Fission, others' edits to an Ingress stay until the trigger changes.
	applied map[string]map[string]string
}

func newIngressKeeper(r *routes) *ingressKeeper {
	source := mirror.Select(r.Client.NetworkingV1().RESTClient(), "ingresses", r.Pod.Namespace, fission.TriggerNamespaceLabel, "")
	k := &ingressKeeper{routes: r, existing: mirror.New(source, &networkingv1.Ingress{}, nil), applied: map[string]map[string]string{}}
	k.existing.OnChange(func(before, after *networkingv1.Ingress) {
		if before == nil {
			r.Queue.Add(after.Labels[fission.TriggerNamespaceLabel])
		} else if owner := r.table.IngressOwner(before.Name); after == nil && owner != nil {
			r.Queue.Add(owner.Namespace)
		}
	})
	// Calls do not depend on Ingresses, so this watch must not hold back the routes.
	r.Go(func(ctx context.Context) error { k.existing.Run(ctx); return nil })
	return k
}

// reconcile makes a managed namespace's Ingresses match the triggers that are served.
func (k *ingressKeeper) reconcile(ctx context.Context, namespace string, triggers []*fission.HTTPTrigger) error {
	if !k.Lease.Held() {
		k.forget(namespace)
		return nil
	}
	if !k.loading.isDone() || !k.existing.HasSynced() {
		k.Queue.AddAfter(namespace, time.Second)
		return nil
	}
	k.mu.Lock()
	before := k.applied[namespace]
	k.mu.Unlock()

	var failures []error
	applied := map[string]string{}
	for _, trigger := range triggers {
		if trigger.Spec.CreateIngress {
			err := k.apply(ctx, trigger, before[trigger.Name])
			if failures = append(failures, err); err == nil {
				applied[trigger.Name] = trigger.ResourceVersion
			}
		}
	}
	for _, ingress := range k.existing.All() {
		if ingress.Labels[fission.TriggerNamespaceLabel] == namespace && belongsToTrigger(ingress) {
			failures = append(failures, k.removeIfLost(ctx, ingress))
		}
	}
	k.remember(namespace, applied)
	return errors.Join(failures...)
}

func (k *ingressKeeper) forget(namespace string) { k.remember(namespace, nil) }

func (k *ingressKeeper) remember(namespace string, applied map[string]string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.applied[namespace] = applied; len(applied) == 0 {
		delete(k.applied, namespace)
	}
}

func (k *ingressKeeper) apply(ctx context.Context, trigger *fission.HTTPTrigger, appliedVersion string) error {
	ingresses, wanted := k.Client.NetworkingV1().Ingresses(k.Pod.Namespace), fission.IngressOf(trigger)
	var err error
	switch current, exists := k.existing.Get(k.Pod.Namespace, trigger.Name); {
	case !exists:
		_, err = ingresses.Create(ctx, wanted, metav1.CreateOptions{})
	case current.Labels[fission.TriggerNamespaceLabel] != trigger.Namespace || appliedVersion == trigger.ResourceVersion:
	default:
		if updated := withTrigger(current, wanted, appliedVersion != ""); !equality.Semantic.DeepEqual(current, updated) {
			_, err = ingresses.Update(ctx, updated, metav1.UpdateOptions{})
		}
	}
	switch {
	case apierrors.IsInvalid(err):
		slog.WarnContext(ctx, "the Ingress of a trigger is invalid", "namespace", trigger.Namespace, "trigger", trigger.Name, "error", err)
	case apierrors.IsAlreadyExists(err) && appliedVersion != "" && appliedVersion != trigger.ResourceVersion:
		return fmt.Errorf("Ingress %s is not in the cache yet", trigger.Name) //nolint:staticcheck // It is the name of a kind.
	case err != nil && !apierrors.IsAlreadyExists(err):
		return fmt.Errorf("writing Ingress %s: %w", trigger.Name, err)
	}
	return nil
}

// withTrigger returns the updated Ingress. Like Fission, it adds the trigger's annotations, and removes annotations only
// when a changed trigger has none. It keeps the Ingress's class, which admission may have filled in.
func withTrigger(current, wanted *networkingv1.Ingress, triggerChanged bool) *networkingv1.Ingress {
	updated := current.DeepCopy()
	updated.Spec.Rules, updated.Spec.TLS = wanted.Spec.Rules, wanted.Spec.TLS
	if updated.Annotations == nil || (triggerChanged && len(wanted.Annotations) == 0) {
		updated.Annotations = map[string]string{}
	}
	maps.Copy(updated.Annotations, wanted.Annotations)
	return updated
}

// removeIfLost deletes an Ingress whose name no longer belongs to a trigger in its namespace. If a static trigger now owns
// the name, its Ingress is created here, because the Fission container found the name in use and does not retry.
func (k *ingressKeeper) removeIfLost(ctx context.Context, ingress *networkingv1.Ingress) error {
	owner := k.table.IngressOwner(ingress.Name)
	if owner != nil && owner.Namespace == ingress.Labels[fission.TriggerNamespaceLabel] {
		return nil
	}
	if err := deleteIngress(ctx, k.Client, ingress); err != nil || owner == nil || !k.Namespaces.IsStatic(owner.Namespace) {
		return err
	}
	_, err := k.Client.NetworkingV1().Ingresses(k.Pod.Namespace).Create(ctx, fission.IngressOf(owner), metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("recreating Ingress %s for a static namespace's trigger: %w", ingress.Name, err)
	}
	return nil
}
