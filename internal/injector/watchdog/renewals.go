package watchdog

import (
	"context"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/fission"
)

const (
	// silenceTimeout is how long a Lease may go unrenewed. It gives a standby router time to take over an expired one.
	silenceTimeout = heartbeat.Lapse + heartbeat.Interval
	// listTimeout allows for a slow API server. It is well below silenceTimeout, because a response may be this old.
	listTimeout = 10 * time.Second
)

type listLeases func(context.Context, metav1.ListOptions) (*coordinationv1.LeaseList, error)

// renewals records when each component's Lease last changed. It uses the local clock, because nodes' clocks differ.
type renewals map[fission.Component]renewal

type renewal struct {
	version string
	at      time.Time
}

// check lists the Leases once and returns the problems that they show.
func (p renewals) check(ctx context.Context, list listLeases, installed []fission.Component) ([]problem, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	leases, err := list(ctx, metav1.ListOptions{})
	if err != nil {
		p.resetTimeouts(time.Now())
		return nil, err
	}
	return p.findProblems(installed, leases.Items, time.Now()), nil
}

// findProblems lists the installed components whose sidecars have stopped renewing their Lease or lack a permission.
func (p renewals) findProblems(installed []fission.Component, leases []coordinationv1.Lease, now time.Time) []problem {
	var problems []problem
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
			last = renewal{version: lease.ResourceVersion, at: now}
			// On first sight, use the Lease's own renewTime, so that a sidecar that stopped earlier does not look healthy.
			if renewed := lease.Spec.RenewTime; !known && renewed != nil && renewed.Time.Before(now) {
				last.at = renewed.Time
			}
			p[component] = last
		}
		beat := heartbeat.Read(&lease)
		if silent := now.Sub(last.at) > silenceTimeout; silent || len(beat.Faults) > 0 {
			problems = append(problems, problem{
				component: component, silent: silent, faults: strings.Join(beat.Faults, " "),
				affectsAll: isEssential(component, beat.Serving),
			})
		}
	}
	return problems
}

// resetTimeouts restarts the timeouts that have not expired. If we cannot read the Leases, the sidecars probably cannot renew them.
func (p renewals) resetTimeouts(now time.Time) {
	for component, last := range p {
		if now.Sub(last.at) <= silenceTimeout {
			p[component] = renewal{version: last.version, at: now}
		}
	}
}
