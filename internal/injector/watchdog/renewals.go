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
	"nswatcher/internal/lease"
	"nswatcher/provisioner/contract"
)

const (
	// silenceTimeout is how long a Lease may go unrenewed. It gives a standby router time to take over an expired one.
	silenceTimeout = heartbeat.Lapse + heartbeat.Interval
	// listTimeout allows for a slow API server. It is well below silenceTimeout, because a response may be this old.
	listTimeout = 10 * time.Second
)

type listLeases func(context.Context, metav1.ListOptions) (*coordinationv1.LeaseList, error)

// renewals observes each component's Lease.
type renewals map[fission.Component]*lease.Observer

// check lists the Leases once and returns the problems that they show.
func (p renewals) check(ctx context.Context, list listLeases, installed []fission.Component) ([]problem, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	leases, err := list(ctx, metav1.ListOptions{})
	if err != nil {
		p.resetTimeouts()
		return nil, err
	}
	return p.findProblems(installed, leases.Items), nil
}

// findProblems lists the installed components whose sidecars have stopped renewing their Lease or lack a permission.
func (p renewals) findProblems(installed []fission.Component, leases []coordinationv1.Lease) []problem {
	var problems []problem
	for _, component := range fission.Components {
		if !component.ServesNamespaces || !slices.Contains(installed, component) {
			delete(p, component)
			continue
		}
		var current coordinationv1.Lease
		if i := slices.IndexFunc(leases, func(l coordinationv1.Lease) bool { return l.Name == heartbeat.LeaseName(component) }); i >= 0 {
			current = leases[i]
		}
		observer, known := p[component]
		if !known {
			observer = &lease.Observer{}
			p[component] = observer
		}
		observer.Observe(&current)
		// On first sight, use the Lease's own renewTime, so that a sidecar that stopped earlier does not look healthy.
		if renewed := current.Spec.RenewTime; !known && renewed != nil && renewed.Time.Before(time.Now()) {
			observer.Restart(renewed.Time)
		}
		beat := heartbeat.Read(&current)
		if beat.Contract != contract.Digest() {
			beat.Faults = nil // The sidecar is of another release, and is about to be replaced.
		}
		if silent := observer.Silence() > silenceTimeout; silent || len(beat.Faults) > 0 {
			problems = append(problems, problem{
				component: component, silent: silent, faults: strings.Join(beat.Faults, " "),
				affectsAll: component == fission.Executor || component == fission.Router,
			})
		}
	}
	return problems
}

// resetTimeouts restarts the timeouts that have not expired. If we cannot read the Leases, the sidecars probably cannot renew them.
func (p renewals) resetTimeouts() {
	for _, observer := range p {
		if observer.Silence() <= silenceTimeout {
			observer.Restart(time.Now())
		}
	}
}
