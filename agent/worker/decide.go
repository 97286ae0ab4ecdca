package worker

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
)

// decision is what to do with a namespace's shard.
type decision string

const (
	run decision = "run"
	// sleep lets a running shard clean up after its last object first.
	sleep decision = "sleep"
	// finish leaves a running shard alone, but does not start one.
	finish decision = "finish"
	stop   decision = "stop"
)

// decide requires FissionRouted before a shard starts, so that its first events find their functions.
func decide(c fission.Component, namespace *corev1.Namespace, phase lifecycle.Phase, needs []fission.Need) decision {
	routed := phase == lifecycle.Managed && condition.IsTrue(namespace, condition.Routed)
	served := routed && condition.IsTrue(namespace, condition.Provisioned)
	// Work that Fission does not resume is finished, and so is waiting with the events that the relay holds.
	hasWorkUnderway := slices.ContainsFunc(needs, func(n fission.Need) bool { return n.Underway }) || (componentSpecs[c].holdsEvents && fission.IsNeeded(needs, c))
	switch {
	case served && fission.IsNeeded(needs, c):
		return run
	case served:
		return sleep
	case routed: // A repair or another component's RoleBinding is blocked. Triggers should keep firing.
		return finish
	case hasWorkUnderway && (phase == lifecycle.Managed || phase == lifecycle.Leaving):
		return finish
	default:
		return stop
	}
}
