package watchdog

import (
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"nswatcher/internal/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/heartbeat"
)

// silence leaves a standby router the time to take over a lapsed Lease first.
const silence = heartbeat.Lapse + heartbeat.Interval

// pulses times each component's renewals by our own clock, since nodes' clocks differ.
type pulses map[fission.Component]pulse

type pulse struct {
	version string
	at      time.Time
}

// judge returns the FissionSidecars condition, which has no Type while all is well.
func (p pulses) judge(installed []fission.Component, leases []coordinationv1.Lease, now time.Time) condition.Condition {
	var silent, faults []string
	for _, component := range fission.Components {
		if !component.Sharded || !slices.Contains(installed, component) {
			delete(p, component)
			continue
		}
		var lease coordinationv1.Lease
		if i := slices.IndexFunc(leases, func(l coordinationv1.Lease) bool { return l.Name == heartbeat.LeaseName(component) }); i >= 0 {
			lease = leases[i]
		}
		last, known := p[component]
		if !known || last.version != lease.ResourceVersion {
			last = pulse{version: lease.ResourceVersion, at: now}
			// A new injector must not vouch for a sidecar that went silent before it came.
			if renewed := lease.Spec.RenewTime; !known && renewed != nil && renewed.Time.Before(now) {
				last.at = renewed.Time
			}
			p[component] = last
		}
		if now.Sub(last.at) > silence {
			silent = append(silent, component.Name)
		}
		faults = append(faults, heartbeat.Read(&lease).Faults...)
	}

	switch {
	case len(silent) > 0:
		return condition.Unknown(condition.Sidecars, ReasonSilent, fmt.Sprintf(
			"No sidecar has renewed the Lease of %s for over %s, so the other conditions may be stale. Run: nswatcher check.", strings.Join(silent, ", "), silence))
	case len(faults) > 0:
		return condition.False(condition.Sidecars, ReasonFaulty, "Run nswatcher check --fix. "+strings.Join(faults, " "))
	default:
		return condition.Condition{}
	}
}

// excuse gives the sidecars that were not yet silent a new start: what we cannot read, they cannot renew.
func (p pulses) excuse(now time.Time) {
	for component, last := range p {
		if now.Sub(last.at) <= silence {
			p[component] = pulse{version: last.version, at: now}
		}
	}
}
