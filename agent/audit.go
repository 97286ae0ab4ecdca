package agent

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/wait"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/report"
	"nswatcher/provisioner/contract"
)

const (
	auditInterval = 5 * time.Second
	// dormantInterval replaces auditInterval while the sidecar is dormant and no permission is missing.
	dormantInterval = 30 * time.Second
	// maxFaults keeps the Lease small. `nswatcher check` lists them all.
	maxFaults = 5
)

var missingPermissionsGauge = promauto.NewGauge(prometheus.GaugeOpts{
	Name: "nswatcher_missing_rights",
	Help: "Required RBAC permissions that this sidecar's ServiceAccount lacks.",
})

// auditPermissions reports the permissions that the sidecar's ServiceAccount lacks, even if the sidecar cannot list
// namespaces. It uses a metric, an Event on the pod, and the Lease, which the injector copies into the conditions.
func auditPermissions(ctx context.Context, s *sidecar.Sidecar) error {
	pod := podReference(s)
	var reported []string
	var last time.Time
	warnings := report.Warnings{Reporter: s.Reporter}
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		if s.Tasks.Dormant() && len(reported) == 0 && time.Since(last) < dormantInterval {
			return
		}
		missing, err := findMissingPermissions(ctx, s)
		if err != nil {
			slog.Debug("cannot check this ServiceAccount's permissions", "error", err)
			return
		}
		last = time.Now()
		missingPermissionsGauge.Set(float64(len(missing)))
		var faults []string
		for _, permission := range missing[:min(len(missing), maxFaults)] {
			faults = append(faults, permission.String())
		}
		if len(missing) > maxFaults {
			faults = append(faults, fmt.Sprintf("%d more permissions of %s are missing.", len(missing)-maxFaults, s.Component.Account()))
		}
		s.SetFaults(faults)
		if len(faults) > 0 {
			warnings.Set(ctx, s.Pod.Name, report.Warning{About: *pod, Reason: reasons.MissingRight, Message: strings.Join(faults, " ") + " Run nswatcher check --fix."})
		} else if len(reported) > 0 {
			warnings.Set(ctx, s.Pod.Name)
			s.Reporter.Normal(ctx, pod, reasons.RightsRestored, "The ServiceAccount has all required permissions again.")
			s.Namespaces.Resync()
		}
		reported = faults
	}, auditInterval, 0.2, true)
	return nil
}

// findMissingPermissions checks twice before it reports anything, because Helm may be in the middle of an upgrade.
func findMissingPermissions(ctx context.Context, s *sidecar.Sidecar) ([]contract.Missing, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*auditInterval)
	defer cancel()
	missing, err := contract.Audit(ctx, s.Unfenced, s.Component, s.Serving, s.Pod.Namespace)
	if err != nil || len(missing) == 0 {
		return missing, err
	}
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	return contract.Audit(ctx, s.Unfenced, s.Component, s.Serving, s.Pod.Namespace)
}
