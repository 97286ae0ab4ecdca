package sidecar

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/settings"
)

// Phase is a namespace's stage in its life cycle. Every sidecar computes it in the same way, from cluster state only.
type Phase string

// The phases.
const (
	// Ignored is a namespace that is not managed, is terminating, or has been deleted.
	Ignored Phase = "ignored"
	// Managed is served by nswatcher: it has the label, or its offboarding is paused.
	Managed Phase = "managed"
	// Static would be Managed, but it is on Fission's own list, so the Fission container serves it.
	Static Phase = "static"
	// Protected has the label, but must never be managed.
	Protected Phase = "protected"
	// Leaving has lost the label. Its routes are withdrawn, but nothing is deleted yet.
	Leaving Phase = "leaving"
	// Expired is past its grace period.
	Expired Phase = "expired"
)

// The reasons of FissionProvisioned that phases depend on.
const (
	ReasonOffboarding = "Offboarding"
	ReasonPaused      = "OffboardingPaused"
	ReasonProtected   = "NamespaceProtected"
)

// ReasonSuspended is the reason of FissionRouted while an annotation suspends the namespace.
const ReasonSuspended = "Suspended"

// Namespaces caches the latest known state of every namespace, including the results of this process's own writes.
type Namespaces struct {
	rules atomic.Pointer[rules]
	// fissionNamespaces are Fission's own namespace and those in which Fission runs the pods of "default".
	fissionNamespaces []string
	changed           func(name string)

	mu       sync.RWMutex
	byName   map[string]*corev1.Namespace
	static   []string
	selected int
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

// NewNamespaces protects Fission's own namespaces as well as those that the settings list. changed
// is called for each namespace whose state or phase may have changed.
func NewNamespaces(s settings.Settings, fissionNamespaces []string, changed func(name string)) *Namespaces {
	n := &Namespaces{
		fissionNamespaces: fissionNamespaces,
		changed:           changed,
		byName:            map[string]*corev1.Namespace{},
		unconfirmed:       map[string]struct{}{},
		copied:            map[string]struct{}{},
		tenants:           map[string]settings.Tenant{},
	}
	n.rules.Store(&rules{})
	n.Configure(s)
	return n
}

// Configure applies new settings, and calls changed for every namespace.
func (n *Namespaces) Configure(s settings.Settings) {
	n.update(func() []string {
		n.rules.Store(&rules{selector: labels.SelectorFromSet(s.Labels()), offboarding: s.Offboarding, protected: slices.Concat(s.ProtectedNamespaces, n.fissionNamespaces)})
		n.selected = 0
		clear(n.unconfirmed)
		for _, namespace := range n.byName {
			n.count(namespace)
		}
		return slices.Collect(maps.Keys(n.byName))
	})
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

// IsHosts reports whether any Fission workloads in the namespace belong to the Fission container, not to a shard.
func (n *Namespaces) IsHosts(name string) bool {
	return n.IsStatic(name) || slices.Contains(n.fissionNamespaces, name)
}

// IsSelected reports whether the namespace has the label.
func (n *Namespaces) IsSelected(namespace *corev1.Namespace) bool {
	return n.rules.Load().selector.Matches(labels.Set(namespace.Labels))
}

// GraceEnds returns when a Leaving namespace expires. It is zero until the executor's sidecar has reported offboarding.
func (n *Namespaces) GraceEnds(namespace *corev1.Namespace) time.Time {
	provisioned := condition.Find(namespace, condition.Provisioned)
	if provisioned.Reason != ReasonOffboarding {
		return time.Time{}
	}
	// Add a second, because the stored time is truncated to seconds.
	return provisioned.LastTransitionTime.Add(time.Second + n.rules.Load().offboarding.GracePeriod.Duration)
}

func (n *Namespaces) phase(namespace *corev1.Namespace) Phase {
	reason := condition.Find(namespace, condition.Provisioned).Reason
	selected := n.IsSelected(namespace)
	if !selected && reason == "" {
		return Ignored
	}
	if strings.HasPrefix(namespace.Name, "kube-") || slices.Contains(n.rules.Load().protected, namespace.Name) {
		if selected {
			return Protected
		}
		return Expired
	}
	if !selected {
		if ends := n.GraceEnds(namespace); !ends.IsZero() && !time.Now().Before(ends) {
			return Expired
		}
		// A paused namespace stays paused. Otherwise, confirming a few namespaces would offboard all the others too.
		if _, unconfirmed := n.unconfirmed[namespace.Name]; !unconfirmed || (reason != ReasonPaused && !n.tooManyLeaving()) {
			return Leaving
		}
	}
	if slices.Contains(n.static, namespace.Name) {
		return Static
	}
	return Managed
}

func (n *Namespaces) tooManyLeaving() bool {
	leaving, pause := len(n.unconfirmed), n.rules.Load().offboarding
	return leaving >= pause.PauseCount && 100*leaving >= pause.PausePercent*(leaving+n.selected)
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
	TrimNamespace(written)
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

// SetStatic replaces the list of namespaces that the Fission container serves.
func (n *Namespaces) SetStatic(static []string) {
	n.update(func() []string {
		if slices.Equal(n.static, static) {
			return nil
		}
		affected := slices.Concat(n.static, static)
		n.static = static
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
		n.changed(name)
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
		lastTenant = settings.Tenant{Suspended: condition.Find(namespace, condition.Routed).Reason == ReasonSuspended}
	}
	if tenant, _ := settings.ReadTenant(namespace.Annotations, lastTenant); tenant != (settings.Tenant{}) {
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

// TrimNamespace drops the fields that no role reads, to save memory.
func TrimNamespace(namespace *corev1.Namespace) {
	namespace.Spec, namespace.OwnerReferences = corev1.NamespaceSpec{}, nil
	trimManagedFields(namespace)
	maps.DeleteFunc(namespace.Annotations, func(key, _ string) bool { return !strings.Contains(key, fission.GroupVersion.Group+"/") })
}
