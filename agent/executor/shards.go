package executor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"nswatcher/agent/apifilter"
	"nswatcher/agent/shard"
	"nswatcher/agent/sidecar"
	"nswatcher/internal/fission"
	"nswatcher/internal/names"
)

func (r *role) setUpShards() (err error) {
	if r.functions, err = fission.Functions.Mirror(r.Config); err != nil {
		return err
	}
	if r.environments, err = fission.Environments.Mirror(r.Config); err != nil {
		return err
	}
	r.functions.OnNamespaceChange(r.Queue.Add)
	r.environments.OnNamespaceChange(r.Queue.Add)
	r.Watch(r.functions, r.environments)
	if err := r.watchDemands(); err != nil {
		return err
	}

	wanted := newWantedFunctions()
	prepare := func(ctx context.Context, instance *shard.Instance) error {
		return r.prepareShard(ctx, instance, wanted)
	}
	if err := r.NewShards(shard.Options{PortFlag: "--executorPort", HealthPath: "/healthz", Prepare: prepare}); err != nil {
		return err
	}
	return r.Serve("tcp", fmt.Sprintf(":%d", names.GatewayPort), newGateway(r.Pod.UID, r.Lease, r.Shards, r.mayBeServed, wanted))
}

func (r *role) prepareShard(ctx context.Context, instance *shard.Instance, wanted *wantedFunctions) error {
	namespace := instance.Namespace
	idle := idleFunctions(r.functions.In(namespace), r.workloads.deployments.In(namespace), r.shardDemand(namespace) == shard.OnRequest)
	loads := []string{fission.Functions.Resource, fission.Environments.Resource, "deployments", "pods"}
	session, err := r.Filter.Open(ctx, loads,
		apifilter.ShieldReaper(namespace),
		apifilter.KeepPools(ctx, namespace, func(deployment string) bool { return r.isCurrentPool(namespace, deployment) }),
		apifilter.LeaveIdle(ctx, namespace, wanted.keepIdle(idle)),
		apifilter.TrimExecutorCaches(namespace))
	if err != nil {
		return err
	}
	instance.Env, instance.Session = append(instance.Env, session.Env()), session
	return nil
}

// isCurrentPool relies on Fission naming a pool after the resourceVersion of its Environment.
func (r *role) isCurrentPool(namespace, deployment string) bool {
	return strings.HasPrefix(deployment, "poolmgr-") && slices.ContainsFunc(r.environments.In(namespace), func(e *fission.Environment) bool {
		return strings.HasSuffix(deployment, "-"+e.ResourceVersion)
	})
}

// shardDemand keeps the shard of a namespace that has pods or should have.
func (r *role) shardDemand(namespace string) shard.Demand {
	return shard.Demand(r.workloads.exist(namespace) ||
		slices.ContainsFunc(r.environments.In(namespace), func(e *fission.Environment) bool { return e.Spec.KeepsPool() }) ||
		slices.ContainsFunc(r.functions.In(namespace), func(f *fission.Function) bool { return f.Spec.KeepsPods() }))
}

// mayBeServed is false where a request would wait for a shard in vain.
func (r *role) mayBeServed(name string) bool {
	_, phase := r.Namespaces.Get(name)
	return !r.Synced() || phase == sidecar.Managed || phase == sidecar.Leaving
}
