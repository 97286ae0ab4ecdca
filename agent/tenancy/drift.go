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

// binding is one of the RoleBindings that Fission's controller makes in a tenant.
type binding struct {
	name, clusterRole, account string
	// isComponent says that the account is in Fission's namespace, and not in the tenant's.
	isComponent bool
}

var tenantBindings = []binding{
	{"fission-fetcher", "fission-fetcher-tenant-workload", names.FetcherAccount, false},
	{"fission-fetcher-websocket", "fission-fetcher-websocket-tenant-workload", names.FetcherAccount, false},
	{"fission-builder", "fission-builder-tenant-workload", names.BuilderAccount, false},
	{"fission-executor-workload", "fission-executor-tenant-workload", fission.Executor.Account(), true},
	{"fission-buildermgr-workload", "fission-buildermgr-tenant-workload", fission.BuilderMgr.Account(), true},
}

func (w binding) String() string { return "RoleBinding/" + w.name }

// isMetBy leaves subjects that others have added to Fission's own admission policy.
func (w binding) isMetBy(found *rbacv1.RoleBinding, fissionNamespace string) bool {
	subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: w.account, Namespace: found.Namespace}
	if w.isComponent {
		subject.Namespace = fissionNamespace
	}
	return found.Labels[names.ManagedByLabel] == controllerName &&
		found.RoleRef.Kind == "ClusterRole" && found.RoleRef.Name == w.clusterRole && slices.Contains(found.Subjects, subject)
}

// note is what is known of a namespace's tenant beyond the caches.
type note struct {
	// served is the namespace that has had a ready tenant, so that a new one is a repair.
	served types.UID
	woken  time.Time
	// others are the bindings whose names were taken by someone else's. They are left as they are.
	others    []binding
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
func (b *backend) suspects(namespace string) []binding {
	others := b.noteOf(namespace).others
	return slices.DeleteFunc(slices.Clone(tenantBindings), func(w binding) bool {
		if cached, found := b.bindings.Get(namespace, w.name); found {
			return w.isMetBy(cached, b.fissionNamespace)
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
		found, err := api.Get(ctx, w.name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return nil, explain("read "+w.String(), err)
		case w.isMetBy(found, b.fissionNamespace):
			continue
		case !isControllers(found, t):
			b.amend(namespace, func(n *note) { n.others = append(slices.Clone(n.others), w) })
			continue
		default:
			err := api.Delete(ctx, w.name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &found.UID}})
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
		if _, err := b.client.RbacV1().RoleBindings(namespace).Get(ctx, w.name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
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
