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

// pruneIngresses deletes those whose trigger or namespace went while no router ran to see it, and those
// whose trigger has been refused since, as when confinement is turned on.
func (r *routes) pruneIngresses(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if !r.loading.isDone() || !r.Lease.Current() {
			return
		}
		err := r.deleteIngresses(ctx, triggerNamespaceLabel, r.isOrphan)
		if err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "cannot prune Ingresses, and will try again", "error", err)
		}
	}, pruneInterval)
	return nil
}

func (r *routes) isOrphan(ingress *networkingv1.Ingress) bool {
	name := ingress.Labels[triggerNamespaceLabel]
	if r.Namespaces.IsStatic(name) || r.table.WantsIngress(ingress.Name) || time.Since(ingress.CreationTimestamp.Time) <= pruneInterval {
		return false
	}
	// A namespace that is newer than the Ingress has only the name in common with the one that it was made for.
	namespace, phase := r.Namespaces.Get(name)
	return namespace == nil || phase == sidecar.Managed || ingress.CreationTimestamp.Before(&namespace.CreationTimestamp)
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
