// Package worker is the sidecar's role for the components that serve no requests: the builder manager, the trigger
// components and the canary manager. It runs a shard for each namespace that has work for the component. Without
// shards it only removes KEDA's connectors, and the conditions that shards have left.
package worker

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/agent/builds"
	"nswatcher/agent/shard"
	"nswatcher/agent/shard/apifilter"
	"nswatcher/agent/sidecar"
	"nswatcher/agent/tenancy"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/report"
	"nswatcher/queue"
)

// Dependencies are what the role works with.
type Dependencies struct {
	Component        fission.Component
	FissionNamespace string
	// Command is that of the Fission container.
	Command []string
	Serving fission.Serving
	// View is nil unless the Fission container reaches the API server through package tenancy.
	View *tenancy.View

	Client      kubernetes.Interface
	Config      *rest.Config
	Reporter    report.Reporter
	Queue       *queue.Queue
	Lease       *lease.Lease
	Namespaces  *lifecycle.Namespaces
	Conditions  lifecycle.Writer
	Tasks       *sidecar.Tasks
	StartShards sidecar.StartShards
}

type role struct {
	Dependencies
	spec     componentSpec
	watches  []fission.NeedWatch
	warnings report.Warnings
	// connectors is nil except in the pod of the KEDA component.
	connectors *connectors
	// builds is nil except where this role runs builder managers.
	builds *builds.Keeper
	// shards and filter are nil unless shards serve the managed namespaces.
	shards *shard.Supervisor
	filter *apifilter.Filter
	// relayURL is empty unless the shards call the router through the relay.
	relayURL string
}

// New makes the role for the sidecar's component.
func New(d Dependencies) (_ sidecar.Role, err error) {
	r := &role{Dependencies: d, spec: componentSpecs[d.Component], warnings: report.Warnings{Reporter: d.Reporter, Remind: d.Queue.AddAfter}}
	role := sidecar.Role{Reconcile: r.reconcile}
	if d.View == nil {
		d.Tasks.StartDormant()
		d.Tasks.ActivateForLeftover(d.Client, condition.Shard(d.Component))
	}
	if d.Component == fission.KEDA {
		if r.connectors, err = newConnectors(d); err != nil {
			return role, err
		}
	}
	if d.Serving == fission.BySidecars || r.connectors != nil {
		if err := r.watchNeeds(); err != nil {
			return role, err
		}
	}
	if d.Serving != fission.BySidecars {
		return role, nil
	}
	if d.Component == fission.BuilderMgr {
		if err := r.watchBuilds(); err != nil {
			return role, err
		}
	}
	if err := r.startRelay(); err != nil {
		return role, err
	}
	r.shards, r.filter, err = d.StartShards(shard.Options{Prepare: r.prepare, Linger: r.spec.linger})
	return role, err
}

func (r *role) watchNeeds() error {
	for _, kind := range r.spec.kinds {
		watch, err := kind.Watch(r.Config)
		if err != nil {
			return err
		}
		watch.OnNamespaceChange(r.wakeIf(func(namespace string) bool { return len(watch.Needs(namespace)) > 0 }))
		r.Tasks.Watch(watch)
		r.watches = append(r.watches, watch)
	}
	return nil
}

// watchBuilds leaves Environments out of the Needs, so that only a build that is waiting starts a shard.
func (r *role) watchBuilds() (err error) {
	r.builds, err = builds.New(builds.Dependencies{Client: r.Client, Config: r.Config, Reporter: r.Reporter, Queue: r.Queue, Metrics: prometheus.DefaultRegisterer})
	if err != nil {
		return err
	}
	r.builds.Packages.OnNamespaceChange(r.wakeIf(r.builds.HasWork))
	r.builds.Environments.OnNamespaceChange(r.wakeIf(r.builds.HasWork))
	r.Tasks.Watch(r.builds.Packages, r.builds.Environments)
	r.watches = append(r.watches, r.builds.Packages)
	return nil
}

// wakeIf returns a handler that has a namespace reconciled. A dormant sidecar wakes only if there is work.
func (r *role) wakeIf(hasWork func(namespace string) bool) func(namespace string) {
	return func(namespace string) {
		if !r.Tasks.Dormant() {
			r.Queue.Add(namespace)
		} else if hasWork(namespace) {
			r.Tasks.Activate()
		}
	}
}

func (r *role) startRelay() error {
	routerURL := fission.Flag(r.Command, fission.RouterFlag)
	if routerURL == "" || !r.spec.publishes {
		return nil
	}
	relay, err := newRelay(routerURL, r.Lease.Term, r.spec.waitsForFunction)
	if err != nil {
		return err
	}
	address, err := r.Tasks.Serve("tcp", "127.0.0.1:0", relay)
	r.relayURL = "http://" + address
	return err
}

func (r *role) prepare(ctx context.Context, instance *shard.Instance) error {
	rules := []apifilter.Rule{confine(instance.Namespace)}
	if r.builds != nil {
		rules = append(rules, apifilter.TrimBuilderCaches(instance.Namespace), r.builds.Rule(ctx, instance.Namespace))
	}
	session, err := r.filter.Open(ctx, r.spec.readyWatches, rules...)
	if err != nil {
		return err
	}
	instance.Session, instance.Env = session, append(instance.Env, session.Env())
	if r.relayURL != "" {
		instance.Args = fission.WithFlag(instance.Args, fission.RouterFlag, r.relayURL+"/"+instance.Namespace)
	}
	return nil
}

// reconcile starts or stops the namespace's shard, and reports on it.
func (r *role) reconcile(ctx context.Context, item queue.Item) error {
	namespace, phase := r.Namespaces.Get(item.Name)
	if namespace == nil || !r.Lease.IsLeader() {
		if r.shards != nil {
			r.shards.Stop(item.Name)
		}
		if r.builds != nil {
			r.builds.Release(ctx, item.Name, namespace == nil)
		}
		r.warnings.Set(ctx, item.Name)
		return nil
	}
	needs := fission.NeedsIn(r.watches, item.Name)
	cannotDeliver := r.connectors != nil && r.connectors.cannotDeliver(namespace, phase)
	var conditions []condition.Condition
	if r.shards != nil {
		next := decide(r.Component, namespace, phase, needs)
		if cannotDeliver {
			next = stop
		}
		r.apply(namespace, next)
		r.warn(ctx, item.Name, phase, needs)
		conditions = r.shards.Conditions(item.Name)
	}
	var errs []error
	if cannotDeliver && len(needs) > 0 {
		errs = append(errs, r.connectors.remove(ctx, namespace, phase))
	}
	if r.builds != nil && phase == lifecycle.Managed {
		errs = append(errs, r.builds.Reconcile(ctx, item.Name, r.shards.IsRunning(item.Name)))
	} else if r.builds != nil {
		r.builds.Release(ctx, item.Name, false)
	}
	changes, err := r.Conditions.Write(ctx, namespace, conditions...)
	r.Reporter.Conditions(ctx, namespace, changes)
	return errors.Join(append(errs, err)...)
}

func (r *role) apply(namespace *corev1.Namespace, next decision) {
	switch next {
	case run, sleep:
		r.shards.Allow(namespace, next == run)
	case stop:
		r.shards.Stop(namespace.Name)
	case finish:
	}
}

func (r *role) warn(ctx context.Context, namespace string, phase lifecycle.Phase, needs []fission.Need) {
	var current []report.Warning
	for _, need := range needs {
		if need.Impossible != "" && phase == lifecycle.Managed {
			current = append(current, report.Warning{About: *need.Object, Reason: reasons.NotServed, Message: need.Impossible})
		}
	}
	r.warnings.Set(ctx, namespace, current...)
}
