package agent

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/wait"

	"nswatcher/agent/sidecar"
	"nswatcher/provisioner"
)

// The reasons of the Events on the sidecar's own pod.
const (
	ReasonMissingRight   = "MissingRight"
	ReasonRightsRestored = "RightsRestored"
)

const (
	auditInterval = 5 * time.Second
	// dormantInterval holds while the sidecar has no work and nothing is missing.
	dormantInterval = 30 * time.Second
	// maxFaults keeps the Lease small. `nswatcher check` lists them all.
	maxFaults = 5
)

var missingRightsGauge = promauto.NewGauge(prometheus.GaugeOpts{
	Name: "nswatcher_missing_rights",
	Help: "Rights of the contract that this sidecar's account lacks.",
})

// auditRights makes a missing right heard of even when the sidecar, for lack of it, sees no namespace:
// as a metric, as an Event on its pod, and on its Lease, from where it reaches the conditions.
func auditRights(ctx context.Context, s *sidecar.Sidecar) error {
	pod := podReference(s)
	var told []string
	var last time.Time
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		if s.Dormant() && len(told) == 0 && time.Since(last) < dormantInterval {
			return
		}
		missing, err := audit(ctx, s)
		if err != nil {
			slog.Debug("cannot check this account's rights", "error", err)
			return
		}
		last = time.Now()
		missingRightsGauge.Set(float64(len(missing)))
		var faults []string
		for _, right := range missing[:min(len(missing), maxFaults)] {
			faults = append(faults, right.String())
		}
		if len(missing) > maxFaults {
			faults = append(faults, fmt.Sprintf("%d more rights of %s are missing.", len(missing)-maxFaults, s.Component.Account()))
		}
		if slices.Equal(faults, told) {
			return
		}
		told = faults
		s.SetFaults(faults)
		if len(faults) == 0 {
			s.Reporter.Normal(ctx, pod, ReasonRightsRestored, "The account has all of its rights again.")
			s.ReconcileAll()
			return
		}
		s.Reporter.Warning(ctx, pod, ReasonMissingRight, strings.Join(faults, " ")+" Run nswatcher check --fix.")
	}, auditInterval, 0.2, true)
	return nil
}

// audit believes a missing right only if a second look finds it too: Helm may be between two objects.
func audit(ctx context.Context, s *sidecar.Sidecar) ([]provisioner.Missing, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*auditInterval)
	defer cancel()
	missing, err := provisioner.Audit(ctx, s.Unfenced, s.Component, s.Serving, s.Pod.Namespace)
	if err != nil || len(missing) == 0 {
		return missing, err
	}
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	return provisioner.Audit(ctx, s.Unfenced, s.Component, s.Serving, s.Pod.Namespace)
}
