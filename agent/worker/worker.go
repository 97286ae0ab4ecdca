// Package worker is the sidecar's role for the components that serve no requests: the builder manager, the
// trigger components and the canary manager. The sidecar's workqueue calls Reconcile, which uses package demand
// to find out whether a namespace has work for the component, and package shard to start or stop its shard.
package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/metadata"

	"nswatcher/agent/shard"
	"nswatcher/agent/shard/apifilter"
	"nswatcher/agent/sidecar"
	"nswatcher/agent/worker/demand"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/injector/unserved"
)

type role struct {
	*sidecar.Sidecar
	spec     componentSpec
	watches  []demand.Watch
	objects  metadata.Interface
	warnings unserved.Warnings
	// relayURL is empty unless the shards call the router through the relay.
	relayURL string
}

// New makes the role for the sidecar's component.
func New(s *sidecar.Sidecar) (sidecar.Role, error) {
	spec, known := componentSpecs[s.Component]
	if !known {
		return nil, fmt.Errorf("component %s is not a builder manager, trigger or canary manager", s.Component.Name)
	}
	objects, err := metadata.NewForConfig(s.Config)
	if err != nil {
		return nil, fmt.Errorf("making the metadata client: %w", err)
	}
	r := &role{Sidecar: s, spec: spec, objects: objects, warnings: unserved.Warnings{Reporter: s.Reporter}}
	s.StartDormant()
	s.RouseForLeftovers()
	for _, kind := range spec.kinds {
		watch, err := kind.Watch(s.Config)
		if err != nil {
			return nil, err
		}
		watch.OnNamespaceChange(func(namespace string) {
			if !s.Dormant() {
				s.Queue.Add(namespace)
			} else if len(watch.Demands(namespace)) > 0 {
				s.Rouse()
			}
		})
		s.Watch(watch)
		r.watches = append(r.watches, watch)
	}
	if routerURL := fission.Flag(s.Host.Command, routerFlag); routerURL != "" && spec.publishes {
		relay, err := newRelay(routerURL, s.Lease.Term)
		if err != nil {
			return nil, err
		}
		if r.relayURL, err = s.ServeShards(relay); err != nil {
			return nil, err
		}
	}
	return r, s.NewShards(shard.Options{Prepare: r.prepare})
}

func (r *role) prepare(ctx context.Context, instance *shard.Instance) error {
	rules := []apifilter.Rule{confine(instance.Namespace)}
	if r.spec.trim != nil {
		rules = append(rules, r.spec.trim(instance.Namespace))
	}
	session, err := r.Filter.Open(ctx, r.spec.readyWatches, rules...)
	if err != nil {
		return err
	}
	instance.Session, instance.Env = session, append(instance.Env, session.Env())
	if r.relayURL != "" {
		instance.Args = fission.WithFlag(instance.Args, routerFlag, r.relayURL)
	}
	return nil
}

// Reconcile starts or stops the namespace's shard, and reports on it.
func (r *role) Reconcile(ctx context.Context, name string) error {
	namespace, phase := r.Namespaces.Get(name)
	if namespace == nil || !r.Lease.Held() {
		r.Shards.Stop(name)
		r.warnings.Set(ctx, name, nil)
		return nil
	}
	var demands []demand.Demand
	for _, watch := range r.watches {
		demands = append(demands, watch.Demands(name)...)
	}

	switch decide(r.Component, namespace, phase, demands) {
	case run:
		r.Shards.Allow(namespace, shard.Always)
	case sleep:
		r.Shards.Allow(namespace, shard.OnRequest)
	case stop:
		r.Shards.Stop(name)
	case finish:
	}
	r.warn(ctx, name, phase, demands)

	changes, err := r.Writer().Write(ctx, namespace, r.ShardConditions(name)...)
	r.Reporter.Conditions(ctx, namespace, changes)
	if len(demands) > 0 && (r.isOffboarding(namespace, phase) || isSuspended(namespace, phase)) {
		err = errors.Join(err, r.removeConsumers(ctx, namespace, phase))
	}
	return err
}

// isOffboarding is true once the executor's sidecar has started the grace period. It is false for a static
// namespace, whose objects belong to the Fission container.
func (r *role) isOffboarding(namespace *corev1.Namespace, phase sidecar.Phase) bool {
	leaves := phase == sidecar.Leaving || phase == sidecar.Expired
	return leaves && !r.Namespaces.GraceEnds(namespace).IsZero() && !r.Namespaces.IsStatic(namespace.Name)
}

func isSuspended(namespace *corev1.Namespace, phase sidecar.Phase) bool {
	return phase == sidecar.Managed && condition.Find(namespace, condition.Routed).Reason == sidecar.ReasonSuspended
}

func (r *role) warn(ctx context.Context, namespace string, phase sidecar.Phase, demands []demand.Demand) {
	var current []unserved.Warning
	for _, need := range demands {
		if need.Impossible != "" && phase == sidecar.Managed {
			current = append(current, unserved.Warning{About: *need.Object, Message: need.Impossible})
		}
	}
	r.warnings.Set(ctx, namespace, current)
	if len(current) > 0 {
		r.Queue.AddAfter(namespace, unserved.RepeatAfter)
	}
}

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

// decide requires FissionRouted, because Fission's triggers drop an event that the router does not accept.
func decide(c fission.Component, namespace *corev1.Namespace, phase sidecar.Phase, demands []demand.Demand) decision {
	routed := phase == sidecar.Managed && condition.IsTrue(namespace, condition.Routed)
	served := routed && condition.IsTrue(namespace, condition.Provisioned)
	underway := slices.ContainsFunc(demands, func(d demand.Demand) bool { return d.Underway })
	switch {
	case served && demand.Has(demands, c):
		return run
	case served:
		return sleep
	case routed: // A repair or another component's RoleBinding is blocked. Triggers should keep firing.
		return finish
	case underway && (phase == sidecar.Managed || phase == sidecar.Leaving):
		return finish
	default:
		return stop
	}
}
