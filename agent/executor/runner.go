package executor

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/agent/executor/placement"
	"nswatcher/agent/shard"
	"nswatcher/agent/shard/apifilter"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
)

// runner runs the executor shards of one pod, which is the executor's or a shard pod.
type runner struct {
	placer
	Watches
	filter  *apifilter.Filter
	wanted  *wantedFunctions
	changes apifilter.Changes
	// awaitingPlacement holds the names of sleeping namespaces that have a call waiting until they are assigned to a pod.
	awaitingPlacement sync.Map
}

func newRunner(p placer, w Watches) (_ *runner, err error) {
	r := &runner{placer: p, Watches: w, wanted: newWantedFunctions()}
	apifilter.Follow(&r.changes, fission.Functions.Resource, w.Functions)
	apifilter.Follow(&r.changes, fission.Environments.Resource, w.Environments)
	apifilter.Follow(&r.changes, "pods", w.Pods)
	apifilter.Follow(&r.changes, "deployments", w.Deployments)
	if r.shards, r.filter, err = r.StartShards(shard.Options{PortFlag: "--executorPort", HealthPath: "/healthz", Prepare: r.prepareShard}); err != nil {
		return nil, err
	}
	r.leases.OnChange(func(_, _ *coordinationv1.Lease) { r.requeueRefused() })
	return r, r.Tasks.ServePort(names.GatewayPort, newGateway(r.Pod.UID, r.shards, r, r.wanted))
}

func (r *runner) prepareShard(ctx context.Context, instance *shard.Instance) error {
	namespace := instance.Namespace
	if err := r.confirmAssignment(ctx, namespace); err != nil {
		return err
	}
	idle := idleFunctions(r.Functions.In(namespace), r.Deployments.In(namespace), r.runPolicy(namespace) == shard.OnRequest)
	loads := []string{fission.Functions.Resource, fission.Environments.Resource, "deployments", "pods"}
	session, err := r.filter.Open(ctx, loads,
		apifilter.ShieldReaper(namespace),
		apifilter.KeepPools(ctx, namespace, func(deployment string) bool { return r.isCurrentPool(namespace, deployment) }),
		apifilter.KeepFunctions(ctx, namespace, func(deployment string) int32 { return r.servingReplicas(namespace, deployment) }),
		apifilter.LeaveIdle(ctx, namespace, r.wanted.keepIdle(idle)),
		apifilter.TrimExecutorCaches(namespace),
		apifilter.SpareWatches(ctx, namespace, &r.changes))
	if err != nil {
		return err
	}
	instance.Env, instance.Session = append(instance.Env, session.Env()), session
	return nil
}

// isCurrentPool relies on Fission naming a pool after the resourceVersion of its Environment.
func (r *runner) isCurrentPool(namespace, deployment string) bool {
	return isPool(deployment) && slices.ContainsFunc(r.Environments.In(namespace), func(e *fission.Environment) bool {
		return strings.HasSuffix(deployment, "-"+e.ResourceVersion)
	})
}

// runPolicy keeps the shard running if the namespace has function pods, or should have them.
func (r *runner) runPolicy(namespace string) shard.RunPolicy {
	return shard.RunPolicy(r.HasPods(namespace) ||
		slices.ContainsFunc(r.Environments.In(namespace), func(e *fission.Environment) bool { return e.Spec.KeepsPool() }) ||
		slices.ContainsFunc(r.Functions.In(namespace), func(f *fission.Function) bool { return f.Spec.KeepsPods() }))
}

// allowOrMoveShard lets the shard of a provisioned namespace run in this pod, which holds
// the namespace, or moves the namespace to a pod with free memory.
func (r *runner) allowOrMoveShard(ctx context.Context, namespace *corev1.Namespace) (moved bool, _ error) {
	demand := r.runPolicy(namespace.Name)
	_, awaitingPlacement := r.awaitingPlacement.LoadAndDelete(namespace.Name)
	if r.isUnplaced(namespace.Name) && (demand == shard.Always || awaitingPlacement) {
		if to, found := r.roster.Reserve(namespace.Name, r.self()); found {
			return true, r.move(ctx, namespace, to, moveCause{})
		}
	}
	r.shards.Allow(namespace, demand)
	if r.shards.StateOf(namespace.Name) == usage.Refused {
		if to, found := r.roster.Reserve(namespace.Name, r.self()); found {
			return true, r.move(ctx, namespace, to, podIsFull)
		}
	}
	return false, nil
}

// isUnplaced is true in the executor's sidecar until it has started the namespace's shard.
func (r *runner) isUnplaced(namespace string) bool {
	return !r.IsShardPod && r.shards.StateOf(namespace) == usage.Asleep
}

func (r *runner) stop(namespace string) {
	r.shards.Stop(namespace)
	r.awaitingPlacement.Delete(namespace)
}

func (r *runner) room() *heartbeat.Room {
	if !r.Tasks.Synced() {
		return nil
	}
	capacity := r.shards.Capacity()
	return &heartbeat.Room{FreeBytes: capacity.BudgetBytes - capacity.UsedBytes, Namespaces: len(r.roster.HeldBy(r.self()))}
}

// requeueRefused requeues the namespaces whose shards are waiting for memory, if another pod has some free.
func (r *runner) requeueRefused() {
	if !r.roster.HasRoom(r.self()) {
		return
	}
	for _, info := range r.shards.Infos() {
		if info.State == usage.Refused {
			r.Queue.Add(info.Namespace)
		}
	}
}

// locate implements the gateway's locator.
func (r *runner) locate(name string) location {
	if !r.Lease.IsLeader() {
		return location{refusal: errNoHolder}
	}
	if !r.Tasks.Synced() {
		return location{pending: true}
	}
	namespace, phase := r.Namespaces.Get(name)
	switch {
	case phase != lifecycle.Managed && phase != lifecycle.Leaving:
		return location{refusal: errNotManaged}
	case placement.Of(namespace) != r.self():
		return location{refusal: errHeldElsewhere}
	}
	mayMove := r.isUnplaced(name) || r.shards.StateOf(name) == usage.Refused
	if mayMove && condition.IsTrue(namespace, condition.Provisioned) && r.roster.HasRoom(r.self()) {
		r.awaitingPlacement.Store(name, true)
		r.Queue.Add(name)
		return location{pending: true}
	}
	return location{}
}

// shardPodMetrics returns the address at which each shard pod serves its shards' metrics.
func (r *runner) shardPodMetrics() map[string]string {
	addresses := map[string]string{}
	for _, lease := range r.leases.All() {
		if placement.IsShardPods(lease) && lease.Spec.HolderIdentity != nil {
			addresses[lease.Name] = net.JoinHostPort(heartbeat.Read(lease).PodIP, strconv.Itoa(names.FissionMetricsPort))
		}
	}
	return addresses
}
