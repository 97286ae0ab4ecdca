package executor

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/condition"
)

var namespacesGauge = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "nswatcher_namespaces",
	Help: "Namespaces by state, as counted by the executor's sidecar that holds the Lease.",
}, []string{"state"})

var states = []string{"ready", "pending", "blocked", "paused", "offboarding", "protected"}

func (r *role) countNamespaces(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(context.Context) {
		if !r.Lease.Held() {
			namespacesGauge.Reset()
			return
		}
		counts := map[string]float64{}
		for _, name := range r.Namespaces.Names() {
			counts[stateOf(r.Namespaces.Get(name))]++
		}
		for _, state := range states {
			namespacesGauge.WithLabelValues(state).Set(counts[state])
		}
	}, 2*time.Second)
	return nil
}

func stateOf(namespace *corev1.Namespace, phase sidecar.Phase) string {
	switch phase {
	case sidecar.Ignored:
		return ""
	case sidecar.Protected:
		return "protected"
	case sidecar.Leaving, sidecar.Expired:
		return "offboarding"
	case sidecar.Managed, sidecar.Static:
	}
	_, blocked := condition.Blocker(namespace.Status.Conditions)
	switch {
	case condition.Find(namespace, condition.Provisioned).Reason == sidecar.ReasonPaused:
		return "paused"
	case condition.IsTrue(namespace, condition.Ready):
		return "ready"
	case blocked:
		return "blocked"
	default:
		return "pending"
	}
}
