package router

import (
	"context"
	"fmt"
	"log/slog"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/queue"
)

// ingressGuard updates and deletes triggers' Ingresses on Fission 1.27. Fission's router finds an Ingress by the trigger's
// name alone, so it could update or delete another namespace's. The chart's admission policy nswatcher-ingresses
// therefore allows Fission only to create them.
type ingressGuard struct {
	*sidecar.Sidecar
	triggers  *mirror.Mirror[*fission.HTTPTrigger]
	ingresses *mirror.Mirror[*networkingv1.Ingress]
}

// guardIngresses runs on every replica. That is safe because each write has a resourceVersion or UID precondition.
func guardIngresses(s *sidecar.Sidecar) error {
	triggers, err := fission.HTTPTriggers.Mirror(s.Config)
	if err != nil {
		return err
	}
	source := mirror.Select(s.Client.NetworkingV1().RESTClient(), "ingresses", s.Pod.Namespace, fission.TriggerNamespaceLabel, "")
	g, work := ingressGuard{Sidecar: s, triggers: triggers, ingresses: mirror.New(source, &networkingv1.Ingress{}, nil)}, queue.New("ingresses")
	g.triggers.OnChange(func(before, after *fission.HTTPTrigger) {
		if before != nil && (after == nil || after.UID != before.UID || after.Generation != before.Generation) {
			work.Add(before.Name)
		}
	})
	g.ingresses.OnChange(func(before, after *networkingv1.Ingress) {
		if before == nil {
			work.Add(after.Name)
		}
	})
	s.Go(func(ctx context.Context) error { g.triggers.Run(ctx); return nil })
	s.Go(func(ctx context.Context) error { g.ingresses.Run(ctx); return nil })
	s.Go(func(ctx context.Context) error {
		if mirror.AwaitSync(ctx, g.triggers, g.ingresses) {
			work.Run(ctx, 1, g.reconcile)
		}
		return nil
	})
	return nil
}

// reconcile reads the trigger from the API server, because Fission's router may have seen it before our watch has.
func (g ingressGuard) reconcile(ctx context.Context, item queue.Item) error {
	ingress, found := g.ingresses.Get(g.Pod.Namespace, item.Name)
	if !found || !belongsToTrigger(ingress) {
		return nil
	}
	trigger, err := fission.HTTPTriggers.Get(ctx, g.Config, ingress.Labels[fission.TriggerNamespaceLabel], ingress.Name)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("reading the trigger of Ingress %s: %w", ingress.Name, err)
	}
	if err != nil || !trigger.Spec.WantsIngress() {
		return deleteIngress(ctx, g.Client, ingress)
	}
	updated := withTrigger(ingress, fission.IngressOf(trigger), trigger.Generation > 1)
	if equality.Semantic.DeepEqual(ingress, updated) {
		return nil
	}
	_, err = g.Client.NetworkingV1().Ingresses(ingress.Namespace).Update(ctx, updated, metav1.UpdateOptions{FieldManager: names.Product})
	if apierrors.IsInvalid(err) {
		slog.WarnContext(ctx, "the Ingress of a trigger is invalid", "namespace", trigger.Namespace, "trigger", trigger.Name, "error", err)
		return nil
	}
	return err
}
