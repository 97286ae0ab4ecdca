// Package timer is the role of the timer's sidecar on Fission 1.20 to 1.22: it fires the TimeTriggers of all managed
// namespaces from one process. A timetable decides which ticks are due, the scheduler records that in the cluster
// and then has the caller send them, and a successor carries on from the record.
package timer

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/queue"
)

// Dependencies are what the role works with.
type Dependencies struct {
	FissionNamespace string
	// Command is that of the Fission container.
	Command []string

	Client     kubernetes.Interface
	Config     *rest.Config
	Reporter   report.Reporter
	Queue      *queue.Queue
	Lease      *lease.Lease
	Namespaces *lifecycle.Namespaces
	Conditions lifecycle.Writer
	Tasks      *sidecar.Tasks
}

type role struct {
	Dependencies
	triggers  *mirror.Mirror[*timeTrigger]
	scheduler *scheduler
	warnings  report.Warnings
}

// New makes the role.
func New(d Dependencies) (sidecar.Role, error) {
	router, err := newCaller(cmp.Or(fission.Flag(d.Command, fission.RouterFlag), fission.DefaultRouterURL))
	if err != nil {
		return sidecar.Role{}, err
	}
	r := &role{Dependencies: d, warnings: report.Warnings{Reporter: d.Reporter, Remind: d.Queue.AddAfter}}
	if r.triggers, err = timeTriggers.Mirror(d.Config); err != nil {
		return sidecar.Role{}, err
	}
	r.triggers.OnNamespaceChange(func(namespace string) {
		d.Tasks.Activate()
		d.Queue.Add(namespace)
	})
	d.Tasks.Watch(r.triggers)
	d.Tasks.StartDormant()
	d.Tasks.ActivateForLeftover(d.Client, condition.Shard(fission.Timer))
	r.scheduler = newScheduler(r, leaseStore{d.Client.CoordinationV1().Leases(d.FissionNamespace)}, router.call, d.Reporter)
	return sidecar.Role{Reconcile: r.reconcile, Drain: r.startScheduler()}, nil
}

// startScheduler returns a drain that ends the scheduling but not the running calls. Those finish after the
// Lease is released, so that a slow function does not hold up the successor.
func (r *role) startScheduler() (drain func(context.Context)) {
	scheduling, stop := context.WithCancel(context.Background()) //nolint:gosec // The drain calls it.
	stopped := make(chan struct{})
	r.Tasks.Go(func(context.Context) error {
		r.Lease.WhileLeader(scheduling, func(ctx context.Context) { r.scheduler.lead(ctx, r.Lease.Term()) })
		close(stopped)
		r.scheduler.awaitCalls(fission.LongestUsualCall)
		return nil
	})
	return func(context.Context) {
		stop()
		<-stopped
	}
}

func (r *role) reconcile(ctx context.Context, item queue.Item) error {
	r.scheduler.refresh(ctx, item.Name)
	namespace := r.Namespaces.Find(item.Name)
	if namespace == nil || !r.Lease.IsLeader() {
		r.warnings.Set(ctx, item.Name)
		return nil
	}
	_, invalid := r.read(item.Name)
	r.warnings.Set(ctx, item.Name, invalid...)
	// This removes FissionTimerShard, which earlier releases wrote.
	_, err := r.Conditions.Write(ctx, namespace)
	return err
}

// read returns nothing unless the namespace is routed, which it is not during a suspension or offboarding.
func (r *role) read(name string) (valid []trigger, invalid []report.Warning) {
	namespace, phase := r.Namespaces.Get(name)
	if phase != lifecycle.Managed || !condition.IsTrue(namespace, condition.Routed) {
		return nil, nil
	}
	for _, object := range r.triggers.In(name) {
		parsed, err := newTrigger(object, condition.Find(namespace, condition.Routed).LastTransitionTime.Time)
		if err != nil {
			invalid = append(invalid, report.Warning{
				About: *timeTriggers.Reference(object), Reason: reasons.InvalidSpec, Message: fmt.Sprintf("This trigger will not fire: %v.", err),
			})
			continue
		}
		valid = append(valid, parsed)
	}
	return valid, invalid
}

func (r *role) triggersIn(namespace string) []trigger {
	valid, _ := r.read(namespace)
	return valid
}

func (r *role) awaitSynced(ctx context.Context) bool { return r.Tasks.AwaitSynced(ctx) }

func (r *role) namespaces() []string { return r.Namespaces.Names() }
