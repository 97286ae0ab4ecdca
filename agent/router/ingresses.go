package router

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	networkingclient "k8s.io/client-go/kubernetes/typed/networking/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/queue"
)

// ingressVerdict says what the Ingress of a name is for.
type ingressVerdict struct {
	// leave is true if the Ingress, or its absence, is not this sidecar's concern.
	leave bool
	// owner is the trigger that should have the Ingress. It is nil if there should be none.
	owner *fission.HTTPTrigger
}

// ingressJudge is given nil if no Ingress has the name.
type ingressJudge func(ctx context.Context, name string, current *networkingv1.Ingress) (ingressVerdict, error)

// ingressKeeper is the controller of triggers' Ingresses. Fission keeps them all in its own namespace, under the trigger's name.
type ingressKeeper struct {
	fissionNamespace string
	client           networkingclient.IngressInterface
	cache            *mirror.Mirror[*networkingv1.Ingress]
	work             *queue.Queue
	judge            ingressJudge
}

func newIngressKeeper(d Dependencies, judge ingressJudge) *ingressKeeper {
	source := mirror.Select(d.Client.NetworkingV1().RESTClient(), "ingresses", d.FissionNamespace, fission.TriggerNamespaceLabel, "")
	k := &ingressKeeper{
		fissionNamespace: d.FissionNamespace, client: d.Client.NetworkingV1().Ingresses(d.FissionNamespace),
		cache: mirror.New(source, &networkingv1.Ingress{}, nil), work: queue.New("ingresses"), judge: judge,
	}
	k.cache.OnChange(func(before, after *networkingv1.Ingress) { k.work.Add(cmp.Or(after, before).Name) })
	// Calls do not depend on Ingresses, so this watch must not hold back the routes.
	d.Tasks.WatchInBackground(k.cache)
	return k
}

func (k *ingressKeeper) run(ctx context.Context) {
	k.cache.AwaitSync(ctx)
	k.work.Run(ctx, 4, k.reconcile)
}

// reconcileAll queues the existing Ingresses, and the names that triggers ask for.
func (k *ingressKeeper) reconcileAll(wanted []string) {
	for _, ingress := range k.cache.All() {
		k.work.Add(ingress.Name)
	}
	for _, name := range wanted {
		k.work.Add(name)
	}
}

func (k *ingressKeeper) reconcile(ctx context.Context, item queue.Item) error {
	current, exists := k.cache.Get(k.fissionNamespace, item.Name)
	if exists && current.Labels[fission.TriggerNameLabel] != current.Name {
		return nil // Someone has copied a trigger's Ingress under another name.
	}
	verdict, err := k.judge(ctx, item.Name, current)
	if err != nil || verdict.leave {
		return err
	}
	switch next := nextIngress(current, verdict.owner); {
	case equality.Semantic.DeepEqual(current, next):
	case current == nil:
		_, err = k.client.Create(ctx, next, metav1.CreateOptions{FieldManager: names.Product})
	case next == nil:
		slog.InfoContext(ctx, "deleting an Ingress", "ingress", current.Name, "namespace", current.Labels[fission.TriggerNamespaceLabel])
		err = k.client.Delete(ctx, current.Name, *metav1.NewPreconditionDeleteOptions(string(current.UID)))
	default:
		_, err = k.client.Update(ctx, next, metav1.UpdateOptions{FieldManager: names.Product})
	}
	switch {
	case apierrors.IsInvalid(err):
		slog.WarnContext(ctx, "the Ingress of a trigger is invalid", "namespace", verdict.owner.Namespace, "trigger", item.Name, "error", err)
	case err != nil && !isStale(err):
		return fmt.Errorf("writing Ingress %s: %w", item.Name, err)
	}
	return nil
}

// keepTenantIngresses is for Fission 1.27, whose router finds an Ingress by the trigger's name alone, and so could update or
// delete another namespace's. The chart's admission policy nswatcher-ingresses therefore allows Fission only to create them.
// It runs on every replica, which is safe because each write has a resourceVersion or UID precondition.
func keepTenantIngresses(d Dependencies) error {
	triggers, err := fission.HTTPTriggers.Mirror(d.Config)
	if err != nil {
		return err
	}
	k := newIngressKeeper(d, func(ctx context.Context, name string, current *networkingv1.Ingress) (ingressVerdict, error) {
		if current == nil {
			return ingressVerdict{leave: true}, nil
		}
		// Ask the API server, because Fission's router may have seen the trigger before our watch has.
		trigger, err := fission.HTTPTriggers.Get(ctx, d.Config, current.Labels[fission.TriggerNamespaceLabel], name)
		if err != nil && !apierrors.IsNotFound(err) {
			return ingressVerdict{}, fmt.Errorf("reading the trigger of Ingress %s: %w", name, err)
		}
		if err != nil || !trigger.Spec.WantsIngress() || (d.View != nil && !d.View.Shows(trigger.Namespace) && !d.View.IsSuspended(trigger.Namespace)) {
			return ingressVerdict{}, nil
		}
		return ingressVerdict{owner: trigger}, nil
	})
	triggers.OnChange(func(before, after *fission.HTTPTrigger) { k.work.Add(cmp.Or(after, before).Name) })
	if d.View != nil {
		d.View.OnChange(func(namespace string) {
			for _, trigger := range triggers.In(namespace) {
				k.work.Add(trigger.Name)
			}
		})
	}
	d.Tasks.WatchInBackground(triggers)
	d.Tasks.Go(func(ctx context.Context) error {
		d.Tasks.AwaitSynced(ctx)
		k.run(ctx)
		return nil
	})
	return nil
}
