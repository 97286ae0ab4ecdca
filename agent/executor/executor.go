// Package executor runs the function pods of managed namespaces, through one shard of Fission's executor for each.
// The shards run in the executor's sidecar, or in shard pods. Routers reach them through the gateway.
package executor

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/agent/shard"
	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

// Dependencies are what the executor's sidecar and a shard pod work with.
type Dependencies struct {
	Pod        sidecar.Pod
	IsShardPod bool
	Serving    fission.Serving

	Live        *settings.Live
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

// Executors is the part of the executor's sidecar that package onboarding tells which namespaces to serve.
type Executors struct {
	Watches
	placer placer
	// runner is nil without shards.
	runner *runner
}

// New also works without shards, because it then takes namespaces back from shard pods that are left.
func New(d Dependencies) (_ *Executors, err error) {
	e := &Executors{placer: newPlacer(d)}
	if e.Watches, err = newWatches(d); err != nil || d.Serving != fission.ByShards {
		return e, err
	}
	if e.runner, err = newRunner(e.placer, e.Watches); err != nil {
		return nil, err
	}
	e.placer = e.runner.placer
	return e, nil
}

// Extend adds what the shards need to the sidecar's role.
func (e *Executors) Extend(role sidecar.Role) sidecar.Role {
	if e.runner != nil {
		role.Room, role.ShardPodMetrics = e.runner.room, e.runner.shardPodMetrics
	}
	return role
}

// Follow stops a shard that must not run here. It returns false while a shard pod has yet to release the
// namespace, which it must do before its workloads and permissions are removed or given to another executor.
func (e *Executors) Follow(ctx context.Context, name string, namespace *corev1.Namespace, phase lifecycle.Phase) (mayAdvance bool, _ error) {
	e.placer.roster.Observe(name, namespace)
	mayHaveShard := e.runner != nil && (phase == lifecycle.Managed || phase == lifecycle.Leaving)
	isHere := e.placer.isAssignedHere(namespace)
	if e.runner != nil && (!mayHaveShard || !isHere) {
		e.runner.stop(name)
	}
	if namespace == nil || isHere || !e.placer.Lease.IsLeader() {
		return true, nil
	}
	orphaned, err := e.placer.rescue(ctx, namespace, func() bool {
		return mayHaveShard && phase == lifecycle.Managed && e.runner.runPolicy(name) == shard.Always
	})
	return !orphaned && mayHaveShard, err
}

// Serve lets a managed namespace's shard run once it is provisioned, and returns the shard's conditions.
// A running shard keeps running while a repair fails, because its warm functions still answer.
func (e *Executors) Serve(ctx context.Context, namespace *corev1.Namespace, isProvisioned bool) ([]condition.Condition, error) {
	if e.runner == nil {
		return nil, nil
	}
	if isProvisioned && e.placer.isAssignedHere(namespace) {
		if _, err := e.runner.allowOrMoveShard(ctx, namespace); err != nil {
			return nil, err
		}
	}
	return e.runner.shards.Conditions(namespace.Name), nil
}
