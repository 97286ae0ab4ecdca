package fissiontenant

import (
	"context"
	"log/slog"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/provisioner"
)

const (
	controllerName     = "fission-tenant-controller"
	controllerSelector = names.ManagedByLabel + "=" + controllerName

	keysSecret = "fission-internal-auth-keys" //nolint:gosec // A name, not a credential.
	keysObject = "Secret/" + keysSecret
	// monitorInterval is how long the deletion of an unwatched object can go unnoticed.
	monitorInterval = 30 * time.Second
)

// bindingMatches ignores extra subjects, because Fission's own admission policy governs those.
func bindingMatches(w fission.TenantBinding, found *rbacv1.RoleBinding, fissionNamespace string) bool {
	subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: w.ServiceAccount, Namespace: found.Namespace}
	if w.IsComponent {
		subject.Namespace = fissionNamespace
	}
	return found.Labels[names.ManagedByLabel] == controllerName &&
		found.RoleRef.Kind == "ClusterRole" && found.RoleRef.Name == w.ClusterRole && slices.Contains(found.Subjects, subject)
}

// namespaceState is what is known about a namespace's FissionTenant beyond the caches.
type namespaceState struct {
	// served is the UID of the namespace once it has had a ready FissionTenant. Creating another one is then a repair.
	served      types.UID
	triggeredAt time.Time
	// foreignBindings are the bindings whose names are taken by someone else's RoleBindings. Those are left unchanged.
	foreignBindings []fission.TenantBinding
	lacksKeys       bool
	// offboarded is true once we have deleted the FissionTenant. An executor that is still
	// retrying a Function keeps adding its finalizer back until the pod ends.
	offboarded bool
}

func (b *Backend) stateOf(namespace string) namespaceState {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.states[namespace]
}

func (b *Backend) updateState(namespace string, change func(*namespaceState)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.states[namespace]
	change(&n)
	b.states[namespace] = n
}

func (b *Backend) forget(namespace string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.states, namespace)
}

// suspectBindings lists the bindings that are missing or wrong according to the cache.
func (b *Backend) suspectBindings(namespace string) []fission.TenantBinding {
	foreignBindings := b.stateOf(namespace).foreignBindings
	return slices.DeleteFunc(slices.Clone(fission.TenantBindings), func(w fission.TenantBinding) bool {
		if cached, found := b.bindings.Get(namespace, w.Name); found {
			return bindingMatches(w, cached, b.FissionNamespace)
		}
		return slices.Contains(foreignBindings, w)
	})
}

func (b *Backend) isIntact(namespace string) bool {
	return !b.stateOf(namespace).lacksKeys && len(b.suspectBindings(namespace)) == 0
}

// deleteChangedBindings deletes the tenant controller's RoleBindings that were modified, because that controller
// creates objects but never updates them. It returns everything that is then missing.
func (b *Backend) deleteChangedBindings(ctx context.Context, t *fissionTenant) (missing []string, err error) {
	namespace := t.Spec.Namespace
	if b.stateOf(namespace).lacksKeys {
		missing = []string{keysObject}
	}
	api := b.Client.RbacV1().RoleBindings(namespace)
	for _, w := range b.suspectBindings(namespace) {
		found, err := api.Get(ctx, w.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return nil, provisioner.Explain("read "+w.String(), err)
		case bindingMatches(w, found, b.FissionNamespace):
			continue
		case !belongsToController(found, t):
			b.updateState(namespace, func(n *namespaceState) { n.foreignBindings = append(slices.Clone(n.foreignBindings), w) })
			continue
		default:
			err := api.Delete(ctx, w.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &found.UID}})
			if ignoreGone(err) != nil {
				return nil, provisioner.Explain("delete the changed "+w.String(), err)
			}
		}
		missing = append(missing, w.String())
	}
	return missing, nil
}

func belongsToController(found *rbacv1.RoleBinding, t *fissionTenant) bool {
	return found.Labels[names.ManagedByLabel] == controllerName ||
		slices.ContainsFunc(found.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == t.UID })
}

// Monitor polls the objects that are not watched. Watching a Secret in all namespaces would
// need permission to read it in all namespaces.
func (b *Backend) Monitor(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(monitorInterval):
		}
		for _, t := range b.tenants.All() {
			if b.IsLeader() && t.isOurs() && t.isReady() && t.DeletionTimestamp == nil {
				b.inspect(ctx, t)
			}
		}
	}
}

func (b *Backend) inspect(ctx context.Context, t *fissionTenant) {
	namespace := t.Spec.Namespace
	for _, w := range b.stateOf(namespace).foreignBindings {
		if _, err := b.Client.RbacV1().RoleBindings(namespace).Get(ctx, w.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			b.updateState(namespace, func(n *namespaceState) { n.foreignBindings = nil })
			b.Changed(namespace)
		}
	}
	if !t.hasKeys() {
		return
	}
	err := b.Client.CoreV1().RESTClient().Get().Namespace(namespace).Resource("secrets").Name(keysSecret).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		b.updateState(namespace, func(n *namespaceState) { n.lacksKeys = true })
		b.Changed(namespace)
	} else if err != nil {
		slog.DebugContext(ctx, "cannot tell whether the tenant has its keys", "namespace", namespace, "error", err)
	}
}
