package watchdog

import (
	"context"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/heartbeat"
)

const (
	// silence leaves a standby router the time to take over a lapsed Lease first.
	silence = heartbeat.Lapse + heartbeat.Interval
	// listTimeout allows for a slow API server. It stays well below silence, because an answer may be this old.
	listTimeout = 10 * time.Second
)

type listLeases func(context.Context, metav1.ListOptions) (*coordinationv1.LeaseList, error)

// pulses times each component's renewals by our own clock, since nodes' clocks differ.
type pulses map[fission.Component]pulse

type pulse struct {
	version string
	at      time.Time
}

// check reads the Leases once and judges them.
func (p pulses) check(ctx context.Context, list listLeases, installed []fission.Component) ([]problem, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	leases, err := list(ctx, metav1.ListOptions{})
	if err != nil {
		p.excuse(time.Now())
		return nil, err
	}
	return p.judge(installed, leases.Items, time.Now()), nil
}

// judge lists the installed components whose sidecars are silent or lack a permission.
func (p pulses) judge(installed []fission.Component, leases []coordinationv1.Lease, now time.Time) []problem {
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
			last = pulse{version: lease.ResourceVersion, at: now}
			// A new injector must not vouch for a sidecar that went silent before it came.
			if renewed := lease.Spec.RenewTime; !known && renewed != nil && renewed.Time.Before(now) {
				last.at = renewed.Time
			}
			p[component] = last
		}
		beat := heartbeat.Read(&lease)
		if silent := now.Sub(last.at) > silence; silent || len(beat.Faults) > 0 {
			problems = append(problems, problem{
				component: component, silent: silent, faults: strings.Join(beat.Faults, " "),
				affectsAll: isEssential(component, beat.Serving),
			})
		}
	}
	return problems
}

// excuse gives the sidecars that were not yet silent a new start: what we cannot read, they cannot renew.
func (p pulses) excuse(now time.Time) {
	for component, last := range p {
		if now.Sub(last.at) <= silence {
			p[component] = pulse{version: last.version, at: now}
		}
	}
}
