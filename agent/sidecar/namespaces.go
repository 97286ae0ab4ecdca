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

	"nswatcher/internal/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/names"
	"nswatcher/internal/settings"
)

// Phase is what is to be done with a namespace. Every sidecar works it out alike, from the cluster alone.
type Phase string

// The phases.
const (
	// Ignored is none of our business, terminating, or gone.
	Ignored Phase = "ignored"
	// Managed is served by us: it has the label, or its offboarding is paused.
	Managed Phase = "managed"
	// Static would be Managed, but the host serves it.
	Static Phase = "static"
	// Protected has the label and is refused.
	Protected Phase = "protected"
	// Leaving has lost the label. Its routes are withdrawn, and nothing is destroyed yet.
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

// Namespaces is the latest known state of every namespace, this process's own writes included.
type Namespaces struct {
	rules atomic.Pointer[rules]
	// fissions are Fission's own namespace and those where the host runs the pods of "default".
	fissions []string
	changed  func(name string)

	mu       sync.RWMutex
	byName   map[string]*corev1.Namespace
	static   []string
	selected int
	// unconfirmed holds the namespaces that have lost the label with nobody confirming it.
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

// NewNamespaces protects Fission's own namespaces as well as those of the settings.
// changed hears of each namespace whose state or phase may have changed.
func NewNamespaces(s settings.Settings, fissions []string, changed func(name string)) *Namespaces {
	n := &Namespaces{
		fissions:    fissions,
		changed:     changed,
		byName:      map[string]*corev1.Namespace{},
		unconfirmed: map[string]struct{}{},
		copied:      map[string]struct{}{},
		tenants:     map[string]settings.Tenant{},
	}
	n.rules.Store(&rules{})
	n.Configure(s)
	return n
}

// Configure puts other settings in force. changed hears of every namespace.
func (n *Namespaces) Configure(s settings.Settings) {
	n.update(func() []string {
		n.rules.Store(&rules{selector: labels.SelectorFromSet(s.Labels()), offboarding: s.Offboarding, protected: slices.Concat(s.ProtectedNamespaces, n.fissions)})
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

// Tenant is what the namespace's annotations set. A bad value leaves the last good one.
func (n *Namespaces) Tenant(name string) settings.Tenant {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.tenants[name]
}

// Get returns nil for a namespace that is gone or terminating: nothing may be written to either.
// It leaves out copied conditions, so that no role takes them for proof that the namespace is served.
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

// IsStatic reports whether the host serves the namespace, labelled or not.
func (n *Namespaces) IsStatic(name string) bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return slices.Contains(n.static, name)
}

// IsHosts reports whether Fission's workloads in the namespace, if any, are the host's.
func (n *Namespaces) IsHosts(name string) bool {
	return n.IsStatic(name) || slices.Contains(n.fissions, name)
}

// IsSelected reports whether the namespace has the label.
func (n *Namespaces) IsSelected(namespace *corev1.Namespace) bool {
	return n.rules.Load().selector.Matches(labels.Set(namespace.Labels))
}

// GraceEnds is when a Leaving namespace expires, or zero until the executor's sidecar has said that it leaves.
func (n *Namespaces) GraceEnds(namespace *corev1.Namespace) time.Time {
	provisioned := condition.Find(namespace, condition.Provisioned)
	if provisioned.Reason != ReasonOffboarding {
		return time.Time{}
	}
	// The stored time is cut to the second.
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
		// Once paused it stays so, or confirming some would let go of the rest.
		if _, unconfirmed := n.unconfirmed[namespace.Name]; !unconfirmed || (reason != ReasonPaused && !n.tooManyLeave()) {
			return Leaving
		}
	}
	if slices.Contains(n.static, namespace.Name) {
		return Static
	}
	return Managed
}

func (n *Namespaces) tooManyLeave() bool {
	leaving, pause := len(n.unconfirmed), n.rules.Load().offboarding
	return leaving >= pause.PauseCount && 100*leaving >= pause.PausePercent*(leaving+n.selected)
}

// Observe takes one event of the namespaces' watch.
func (n *Namespaces) Observe(before, after *corev1.Namespace) {
	n.update(func() []string {
		if after == nil {
			n.store(before.Name, nil)
			return []string{before.Name}
		}
		if known := n.byName[after.Name]; known != nil && known.UID == after.UID && !isNewer(after, known) {
			return nil // Wrote has seen to it.
		}
		n.store(after.Name, after)
		return []string{after.Name}
	})
}

// Wrote takes the result of our own write, so that the next turn does not work from older news.
func (n *Namespaces) Wrote(written *corev1.Namespace) {
	TrimNamespace(written)
	n.update(func() []string {
		known := n.byName[written.Name]
		if known == nil || known.UID != written.UID || !isNewer(written, known) {
			return nil
		}
		n.store(written.Name, written)
		// The result may hold others' changes too, whose own events will now look old.
		return []string{written.Name}
	})
}

// SetStatic replaces the list of namespaces that the host serves.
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
	paused := n.tooManyLeave()
	affected := change()
	if paused != n.tooManyLeave() {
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
		// The condition remembers a suspension across a restart.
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

// TrimNamespace drops what no role reads.
func TrimNamespace(namespace *corev1.Namespace) {
	namespace.Spec, namespace.OwnerReferences = corev1.NamespaceSpec{}, nil
	trimManagedFields(namespace)
	maps.DeleteFunc(namespace.Annotations, func(key, _ string) bool { return !strings.Contains(key, fission.GroupVersion.Group+"/") })
}
