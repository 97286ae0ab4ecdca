package lifecycle

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/settings"
)

// Namespaces caches the latest known state of every namespace, including the results of this process's own writes.
type Namespaces struct {
	rules            atomic.Pointer[rules]
	fissionNamespace string
	handlers         []func(name string)

	mu     sync.RWMutex
	byName map[string]*corev1.Namespace
	static []string
	// workloadNamespaces are those in which Fission runs the pods of "default".
	workloadNamespaces []string
	selected           int
	// unconfirmed holds the namespaces that have lost the label and have no annotation that confirms offboarding.
	unconfirmed map[string]struct{}
	// copied holds the namespaces whose conditions were written for another namespace.
	copied map[string]struct{}
	// tenants holds the namespaces whose annotations override a setting.
	tenants map[string]settings.Tenant
}

// rules are the settings that phases depend on.
type rules struct {
	selector    labels.Selector
	offboarding settings.Offboarding
	protected   []string
}

func rulesOf(s settings.Settings) *rules {
	return &rules{selector: labels.SelectorFromSet(s.Labels()), offboarding: s.Offboarding, protected: s.ProtectedNamespaces}
}

// NewNamespaces makes an empty cache, which Watch or Observe fills.
func NewNamespaces(s settings.Settings, fissionNamespace string) *Namespaces {
	n := &Namespaces{
		fissionNamespace: fissionNamespace,
		byName:           map[string]*corev1.Namespace{},
		unconfirmed:      map[string]struct{}{},
		copied:           map[string]struct{}{},
		tenants:          map[string]settings.Tenant{},
	}
	n.rules.Store(rulesOf(s))
	return n
}

// OnChange adds a handler, before the cache is in use. It is called for each namespace whose state or phase may have changed.
func (n *Namespaces) OnChange(handle func(name string)) { n.handlers = append(n.handlers, handle) }

// Watch returns the watch that keeps the cache up to date. It uses no label selector, because a removed
// label would then look like a deletion.
func (n *Namespaces) Watch(client kubernetes.Interface) mirror.Source {
	all := mirror.NewWithManagedFields(mirror.Select(client.CoreV1().RESTClient(), "namespaces", "", "", ""), &corev1.Namespace{}, trimNamespace)
	all.OnChange(n.Observe)
	return all
}

// Configure applies new settings, and calls the handlers for every namespace.
func (n *Namespaces) Configure(s settings.Settings) {
	n.update(func() []string {
		n.rules.Store(rulesOf(s))
		n.selected = 0
		clear(n.unconfirmed)
		for _, namespace := range n.byName {
			n.count(namespace)
		}
		return slices.Collect(maps.Keys(n.byName))
	})
}

// Resync calls the handlers for every namespace.
func (n *Namespaces) Resync() {
	n.update(func() []string { return slices.Collect(maps.Keys(n.byName)) })
}

// Find is Get without the phase.
func (n *Namespaces) Find(name string) *corev1.Namespace {
	namespace, _ := n.Get(name)
	return namespace
}

// Tenant returns the settings that the namespace's annotations override. An invalid value keeps the last valid one.
func (n *Namespaces) Tenant(name string) settings.Tenant {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.tenants[name]
}

// Get returns nil for a deleted or terminating namespace, because nothing may be written to either. It leaves out
// copied conditions, so that no role treats them as proof that the namespace is served.
func (n *Namespaces) Get(name string) (*corev1.Namespace, Phase) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	namespace := n.byName[name]
	if namespace == nil {
		return nil, Ignored
	}
	return namespace, n.phase(namespace)
}

// HasCopiedConditions reports whether the namespace's status was copied or restored from another namespace.
func (n *Namespaces) HasCopiedConditions(name string) bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	_, copied := n.copied[name]
	return copied
}

// Names lists the namespaces that are not terminating.
func (n *Namespaces) Names() []string {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return slices.Collect(maps.Keys(n.byName))
}

// IsStatic reports whether the Fission container serves the namespace, with or without the label.
func (n *Namespaces) IsStatic(name string) bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return slices.Contains(n.static, name)
}

// BelongsToFission reports whether any Fission workloads in the namespace are those of Fission's own containers.
func (n *Namespaces) BelongsToFission(name string) bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return slices.Contains(n.static, name) || n.isFissionsOwn(name)
}

// IsSelected reports whether the namespace has the label.
func (n *Namespaces) IsSelected(namespace *corev1.Namespace) bool {
	return n.rules.Load().selector.Matches(labels.Set(namespace.Labels))
}

// Observe handles one event from the Namespace watch.
func (n *Namespaces) Observe(before, after *corev1.Namespace) {
	n.update(func() []string {
		if after == nil {
			n.store(before.Name, nil)
			return []string{before.Name}
		}
		if known := n.byName[after.Name]; known != nil && known.UID == after.UID && !isNewer(after, known) {
			return nil // Already stored from the response to our own write.
		}
		n.store(after.Name, after)
		return []string{after.Name}
	})
}

// Wrote stores the response to our own write, so that the next reconcile does not use an older version.
func (n *Namespaces) Wrote(written *corev1.Namespace) {
	trimNamespace(written)
	n.update(func() []string {
		known := n.byName[written.Name]
		if known == nil || known.UID != written.UID || !isNewer(written, known) {
			return nil
		}
		n.store(written.Name, written)
		// The response may include other clients' changes, whose watch events will now be dropped as old.
		return []string{written.Name}
	})
}

// SetStatic replaces the namespaces that the Fission container serves, and the separate ones that it runs their pods in.
func (n *Namespaces) SetStatic(static, workloadNamespaces []string) {
	n.update(func() []string {
		if slices.Equal(n.static, static) && slices.Equal(n.workloadNamespaces, workloadNamespaces) {
			return nil
		}
		affected := slices.Concat(n.static, static, n.workloadNamespaces, workloadNamespaces)
		n.static, n.workloadNamespaces = static, workloadNamespaces
		return affected
	})
}

func (n *Namespaces) update(change func() (affected []string)) {
	n.mu.Lock()
	paused := n.tooManyLeaving()
	affected := change()
	if paused != n.tooManyLeaving() {
		affected = slices.AppendSeq(affected, maps.Keys(n.unconfirmed))
	}
	n.mu.Unlock()
	for _, name := range affected {
		for _, handle := range n.handlers {
			handle(name)
		}
	}
}

func (n *Namespaces) store(name string, namespace *corev1.Namespace) {
	old, lastTenant := n.byName[name], n.tenants[name]
	if old != nil && n.IsSelected(old) {
		n.selected--
	}
	delete(n.byName, name)
	delete(n.unconfirmed, name)
	delete(n.copied, name)
	delete(n.tenants, name)
	if namespace == nil || namespace.DeletionTimestamp != nil {
		return
	}
	if hasCopiedConditions(namespace) {
		n.copied[name], namespace = struct{}{}, withoutCopiedConditions(namespace)
	}
	if old == nil || old.UID != namespace.UID {
		// The condition preserves a suspension across a restart of the sidecar.
		lastTenant = settings.Tenant{Suspended: condition.IsSuspended(namespace)}
	}
	tenant, _ := settings.ReadTenant(namespace.Annotations, lastTenant)
	if _, isAnnotated := namespace.Annotations[settings.SuspendedAnnotation]; !isAnnotated && IsSyncedByFlux(namespace) && condition.IsSuspended(namespace) {
		tenant.Suspended, tenant.Reason = true, lastTenant.Reason
	}
	if tenant != (settings.Tenant{}) {
		n.tenants[name] = tenant
	}
	n.byName[name] = namespace
	n.count(namespace)
}

func (n *Namespaces) count(namespace *corev1.Namespace) {
	if n.IsSelected(namespace) {
		n.selected++
	} else if condition.Find(namespace, condition.Provisioned).Type != "" && namespace.Annotations[names.OffboardAnnotation] != names.OffboardConfirmed {
		n.unconfirmed[namespace.Name] = struct{}{}
	}
}

func isNewer(a, b *corev1.Namespace) bool {
	return b.ResourceVersion == "" || mirror.VersionOf(a.ResourceVersion) > mirror.VersionOf(b.ResourceVersion)
}

// trimNamespace drops the fields that no role reads, to save memory.
func trimNamespace(namespace *corev1.Namespace) {
	namespace.Spec, namespace.OwnerReferences = corev1.NamespaceSpec{}, nil
	trimManagedFields(namespace)
	maps.DeleteFunc(namespace.Annotations, func(key, _ string) bool { return !strings.Contains(key, fission.GroupVersion.Group+"/") })
}

// IsSyncedByFlux reports whether Flux applies the Namespace. Flux removes the annotations that kubectl has added,
// so there a suspension lasts until its annotation is set to false.
func IsSyncedByFlux(namespace *corev1.Namespace) bool {
	return namespace.Labels["kustomize.toolkit.fluxcd.io/name"] != ""
}
