package tenancy

import (
	"context"
	"log/slog"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/fission"
	"nswatcher/internal/names"
)

const (
	controllerName     = "fission-tenant-controller"
	controllerSelector = names.ManagedByLabel + "=" + controllerName

	keysSecret = "fission-internal-auth-keys" //nolint:gosec // A name, not a credential.
	keysObject = "Secret/" + keysSecret
	// patrolInterval is how long the loss of what no watch covers can go unnoticed.
	patrolInterval = 30 * time.Second
)

// isMetBy leaves subjects that others have added to Fission's own admission policy.
func isMetBy(w fission.TenantBinding, found *rbacv1.RoleBinding, fissionNamespace string) bool {
	subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: w.ServiceAccount, Namespace: found.Namespace}
	if w.IsComponent {
		subject.Namespace = fissionNamespace
	}
	return found.Labels[names.ManagedByLabel] == controllerName &&
		found.RoleRef.Kind == "ClusterRole" && found.RoleRef.Name == w.ClusterRole && slices.Contains(found.Subjects, subject)
}

// note is what is known of a namespace's tenant beyond the caches.
type note struct {
	// served is the namespace that has had a ready tenant, so that a new one is a repair.
	served types.UID
	woken  time.Time
	// others are the bindings whose names were taken by someone else's. They are left as they are.
	others    []fission.TenantBinding
	lacksKeys bool
	// offboarded says that we have taken the tenant away. An executor that is still retrying a Function
	// puts its finalizer back, until the pod ends.
	offboarded bool
}

func (b *backend) noteOf(namespace string) note {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.notes[namespace]
}

func (b *backend) amend(namespace string, change func(*note)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.notes[namespace]
	change(&n)
	b.notes[namespace] = n
}

func (b *backend) forget(namespace string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.notes, namespace)
}

// suspects lists the bindings that the cache cannot vouch for.
func (b *backend) suspects(namespace string) []fission.TenantBinding {
	others := b.noteOf(namespace).others
	return slices.DeleteFunc(slices.Clone(fission.TenantBindings), func(w fission.TenantBinding) bool {
		if cached, found := b.bindings.Get(namespace, w.Name); found {
			return isMetBy(w, cached, b.fissionNamespace)
		}
		return slices.Contains(others, w)
	})
}

func (b *backend) isWhole(namespace string) bool {
	return !b.noteOf(namespace).lacksKeys && len(b.suspects(namespace)) == 0
}

// clearDamage deletes the controller's bindings that were changed, since it only ever creates.
// It returns all that is then missing.
func (b *backend) clearDamage(ctx context.Context, t *tenant) (missing []string, err error) {
	namespace := t.Spec.Namespace
	if b.noteOf(namespace).lacksKeys {
		missing = []string{keysObject}
	}
	api := b.client.RbacV1().RoleBindings(namespace)
	for _, w := range b.suspects(namespace) {
		found, err := api.Get(ctx, w.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return nil, explain("read "+w.String(), err)
		case isMetBy(w, found, b.fissionNamespace):
			continue
		case !isControllers(found, t):
			b.amend(namespace, func(n *note) { n.others = append(slices.Clone(n.others), w) })
			continue
		default:
			err := api.Delete(ctx, w.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &found.UID}})
			if ignoreGone(err) != nil {
				return nil, explain("delete the changed "+w.String(), err)
			}
		}
		missing = append(missing, w.String())
	}
	return missing, nil
}

func isControllers(found *rbacv1.RoleBinding, t *tenant) bool {
	return found.Labels[names.ManagedByLabel] == controllerName ||
		slices.ContainsFunc(found.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == t.UID })
}

// patrol asks now and then after what cannot be watched: to watch a Secret everywhere is to be
// allowed to read it everywhere.
func (r *role) patrol(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(patrolInterval):
		}
		for _, t := range r.backend.tenants.All() {
			if r.sidecar.Lease.Held() && t.isOurs() && t.isReady() && t.DeletionTimestamp == nil {
				r.backend.inspect(ctx, t)
			}
		}
	}
}

func (b *backend) inspect(ctx context.Context, t *tenant) {
	namespace := t.Spec.Namespace
	for _, w := range b.noteOf(namespace).others {
		if _, err := b.client.RbacV1().RoleBindings(namespace).Get(ctx, w.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			b.amend(namespace, func(n *note) { n.others = nil })
			b.changed(namespace)
		}
	}
	if !t.hasKeys() {
		return
	}
	err := b.client.CoreV1().RESTClient().Get().Namespace(namespace).Resource("secrets").Name(keysSecret).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		b.amend(namespace, func(n *note) { n.lacksKeys = true })
		b.changed(namespace)
	} else if err != nil {
		slog.DebugContext(ctx, "cannot tell whether the tenant has its keys", "namespace", namespace, "error", err)
	}
}
