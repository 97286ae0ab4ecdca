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

	"nswatcher/agent/sidecar"
)

// Fission's labels on the Ingress of a trigger.
const (
	triggerNamespaceLabel = "triggerNamespace"
	triggerNameLabel      = "triggerName"
)

// pruneInterval is also the age below which an Ingress may be that of a trigger that only another replica has seen.
const pruneInterval = 20 * time.Second

func (r *routes) deleteIngressesOf(ctx context.Context, namespace string) error {
	return r.deleteIngresses(ctx, triggerNamespaceLabel+"="+namespace, func(*networkingv1.Ingress) bool { return true })
}

// pruneIngresses deletes those whose trigger was deleted or refused while no shard ran to see it,
// as when confinement is turned on.
func (r *routes) pruneIngresses(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if !r.loaded.Load() || !r.Lease.Held() {
			return
		}
		err := r.deleteIngresses(ctx, triggerNamespaceLabel, func(ingress *networkingv1.Ingress) bool {
			_, phase := r.Namespaces.Get(ingress.Labels[triggerNamespaceLabel])
			return phase == sidecar.Managed && !r.table.WantsIngress(ingress.Name) && time.Since(ingress.CreationTimestamp.Time) > pruneInterval
		})
		if err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "cannot prune Ingresses, and will try again", "error", err)
		}
	}, pruneInterval)
	return nil
}

func (r *routes) deleteIngresses(ctx context.Context, selector string, unwanted func(*networkingv1.Ingress) bool) error {
	ingresses := r.Client.NetworkingV1().Ingresses(r.Pod.Namespace)
	list, err := ingresses.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return fmt.Errorf("listing Ingresses: %w", err)
	}
	for _, ingress := range list.Items {
		if ingress.Labels[triggerNameLabel] != ingress.Name || !unwanted(&ingress) {
			continue
		}
		err := ingresses.Delete(ctx, ingress.Name, *metav1.NewPreconditionDeleteOptions(string(ingress.UID)))
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting Ingress %s: %w", ingress.Name, err)
		}
		slog.InfoContext(ctx, "deleted an Ingress", "ingress", ingress.Name, "namespace", ingress.Labels[triggerNamespaceLabel])
	}
	return nil
}
