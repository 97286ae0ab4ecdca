package router

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/fission"
)

// pruneInterval is also the minimum age for pruning: a newer Ingress may belong to a trigger that only another replica has seen.
const pruneInterval = 20 * time.Second

func (r *routes) deleteIngressesOf(ctx context.Context, namespace string) error {
	return r.deleteIngresses(ctx, fission.TriggerNamespaceLabel+"="+namespace, func(*networkingv1.Ingress) bool { return true })
}

// pruneIngresses deletes Ingresses whose trigger or namespace was deleted while no router was running, and those
// whose trigger is now refused, for example because confinement was turned on.
func (r *routes) pruneIngresses(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if !r.loading.isDone() || !r.Lease.Current() {
			return
		}
		err := r.deleteIngresses(ctx, fission.TriggerNamespaceLabel, r.isOrphan)
		if err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "cannot prune Ingresses, and will try again", "error", err)
		}
	}, pruneInterval)
	return nil
}

func (r *routes) isOrphan(ingress *networkingv1.Ingress) bool {
	name := ingress.Labels[fission.TriggerNamespaceLabel]
	if r.Namespaces.IsStatic(name) || r.table.WantsIngress(ingress.Name) || time.Since(ingress.CreationTimestamp.Time) <= pruneInterval {
		return false
	}
	// A namespace that is newer than the Ingress has been recreated, so the Ingress belonged to its predecessor.
	namespace, phase := r.Namespaces.Get(name)
	return namespace == nil || phase == sidecar.Managed || ingress.CreationTimestamp.Before(&namespace.CreationTimestamp)
}

func (r *routes) deleteIngresses(ctx context.Context, selector string, unwanted func(*networkingv1.Ingress) bool) error {
	list, err := r.Client.NetworkingV1().Ingresses(r.Pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return fmt.Errorf("listing Ingresses: %w", err)
	}
	for _, ingress := range list.Items {
		if belongsToTrigger(&ingress) && unwanted(&ingress) {
			if err := deleteIngress(ctx, r.Client, &ingress); err != nil {
				return err
			}
		}
	}
	return nil
}

// belongsToTrigger is false for a copy of a trigger's Ingress that someone has made under another name.
func belongsToTrigger(ingress *networkingv1.Ingress) bool {
	return ingress.Labels[fission.TriggerNameLabel] == ingress.Name
}

func deleteIngress(ctx context.Context, client kubernetes.Interface, ingress *networkingv1.Ingress) error {
	err := client.NetworkingV1().Ingresses(ingress.Namespace).Delete(ctx, ingress.Name, *metav1.NewPreconditionDeleteOptions(string(ingress.UID)))
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("deleting Ingress %s: %w", ingress.Name, err)
	}
	slog.InfoContext(ctx, "deleted an Ingress", "ingress", ingress.Name, "namespace", ingress.Labels[fission.TriggerNamespaceLabel])
	return nil
}
