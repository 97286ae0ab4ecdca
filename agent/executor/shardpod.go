package executor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/agent/executor/placement"
	"nswatcher/agent/shard"
	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/notify"
	"nswatcher/queue"
	"nswatcher/routerbridge/executorclient"
)

const (
	// drainWidth is how many running shards a stopping pod moves at a time.
	drainWidth = 3
	// moveTimeout ends a drain that cannot write, as after an uninstall. It also bounds the wait for a moved shard.
	moveTimeout = 15 * time.Second
)

// shardPod is the role of a pod that only runs executor shards.
type shardPod struct {
	*runner
	executors *executorclient.Client
	draining  atomic.Bool
	// movingNow holds the names of the namespaces that the drain has started to move.
	movingNow sync.Map
	moved     notify.Signal
}

// NewShardPod makes the role of a shard pod.
func NewShardPod(d Dependencies) (sidecar.Role, error) {
	watches, err := newWatches(d)
	if err != nil {
		return sidecar.Role{}, err
	}
	runner, err := newRunner(newPlacer(d), watches)
	if err != nil {
		return sidecar.Role{}, err
	}
	p := &shardPod{runner: runner, executors: executorclient.New()}
	placement.Route(p.executors, p.leases, d.Namespaces.Find)
	d.Namespaces.OnChange(func(string) { p.moved.Broadcast() })
	p.leases.OnChange(func(before, after *coordinationv1.Lease) {
		if before != nil && after != nil && heartbeat.Read(before).Places != heartbeat.Read(after).Places {
			p.reconcileOwn()
		}
	})
	return sidecar.Role{Reconcile: p.reconcile, Ready: p.ready, Drain: p.drain, Room: p.room}, nil
}

func (p *shardPod) room() *heartbeat.Room {
	if p.draining.Load() || p.Serving != fission.ByShards || !p.Live.Loaded() {
		return nil
	}
	return p.runner.room()
}

// ready keeps a rollout from stopping an old pod before this one can take its namespaces.
func (p *shardPod) ready() error {
	if room := p.Lease.LastBeat().Room; room == nil || !p.Lease.IsLeader() {
		return errors.New("this pod takes no namespaces: it is starting or stopping, or its Fission has no shards")
	}
	return nil
}

func (p *shardPod) reconcileOwn() {
	for _, name := range p.roster.HeldBy(p.self()) {
		p.Queue.Add(name)
	}
}

func (p *shardPod) reconcile(ctx context.Context, item queue.Item) error {
	name := item.Name
	namespace, phase := p.Namespaces.Get(name)
	p.roster.Observe(name, namespace)
	needsShard := func() bool { return phase == lifecycle.Managed && p.runPolicy(name) == shard.Always }
	if !p.isAssignedHere(namespace) {
		p.stop(name)
		_, err := p.rescue(ctx, namespace, needsShard)
		return err
	}

	_, isMovingNow := p.movingNow.Load(name)
	switch {
	case (phase != lifecycle.Managed && phase != lifecycle.Leaving) || !p.roster.IsRespected():
		return p.move(ctx, namespace, placement.Sidecar, moveCause{})
	case p.draining.Load() && (isMovingNow || p.shards.StateOf(name) != usage.Serving):
		return p.evacuate(ctx, namespace, needsShard(), podIsDrained)
	case phase == lifecycle.Leaving:
		return p.write(ctx, namespace, nil)
	case condition.IsTrue(namespace, condition.Provisioned):
		if moved, err := p.allowOrMoveShard(ctx, namespace); moved {
			return err
		}
	}
	return p.write(ctx, namespace, p.shards.Conditions(name))
}

func (p *shardPod) write(ctx context.Context, namespace *corev1.Namespace, conditions []condition.Condition) error {
	changed, err := p.Conditions.Write(ctx, namespace, conditions...)
	p.Reporter.Conditions(ctx, namespace, changed)
	return err
}

// drain moves the running shards a few at a time, and all other namespaces at once.
func (p *shardPod) drain(ctx context.Context) {
	p.draining.Store(true)
	p.Lease.RenewSoon()
	p.reconcileOwn()
	for held := p.roster.HeldBy(p.self()); len(held) > 0 && p.Lease.IsLeader(); held = p.roster.HeldBy(p.self()) {
		moving, ctx := errgroup.WithContext(ctx)
		moving.SetLimit(drainWidth)
		for _, name := range held {
			moving.Go(func() error { return p.handOver(ctx, name) })
		}
		if err := moving.Wait(); err != nil {
			slog.Warn("the remaining namespaces move once this pod has stopped", "error", err)
			return
		}
	}
}

// handOver moves one namespace and waits until its new shard is serving, so that cold starts do not pile up.
func (p *shardPod) handOver(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	p.movingNow.Store(name, true)
	p.Queue.Add(name)
	if !p.moved.Await(ctx, func() bool { return !p.isAssignedHere(p.Namespaces.Find(name)) }) {
		return fmt.Errorf("moving namespace %s: %w", name, ctx.Err())
	}
	if p.runPolicy(name) == shard.Always {
		_ = p.executors.Ping(ctx, name) // A shard that fails on the new pod must not block the other moves.
	}
	return nil
}
