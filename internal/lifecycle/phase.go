// Package lifecycle has the one definition of which namespaces are managed. The sidecars, the injector and the commands
// all ask its Namespaces cache for a namespace's Phase. Its Writer writes their conditions.
package lifecycle

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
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

// IsActive reports whether the namespace is kept provisioned, and has FissionReady.
func (p Phase) IsActive() bool { return p == Managed || p == Static }

// IsOffboarding reports whether the namespace has lost the label, and is not offboarded yet.
func (p Phase) IsOffboarding() bool { return p == Leaving || p == Expired }

// GraceEnds returns when a Leaving namespace expires. It is zero until the executor's sidecar has reported offboarding.
func (n *Namespaces) GraceEnds(namespace *corev1.Namespace) time.Time {
	provisioned := condition.Find(namespace, condition.Provisioned)
	if provisioned.Reason != reasons.Offboarding {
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
	if strings.HasPrefix(namespace.Name, "kube-") || slices.Contains(n.rules.Load().protected, namespace.Name) || n.isFissionsOwn(namespace.Name) {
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
		if _, unconfirmed := n.unconfirmed[namespace.Name]; !unconfirmed || (reason != reasons.OffboardingPaused && !n.tooManyLeaving()) {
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

func (n *Namespaces) isFissionsOwn(name string) bool {
	return name == n.fissionNamespace || slices.Contains(n.workloadNamespaces, name)
}
