package executor

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/agent/executor/placement"
	"nswatcher/agent/shard"
	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/report"
)

const (
	// rescueDelay gives the executor's sidecar time to reassign a lost pod's namespaces before the shard pods all try to.
	rescueDelay = 2 * time.Second
)

var movesTotal = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "nswatcher_shard_moves_total",
	Help: "Namespaces whose executor shard this pod has sent to another pod, by cause: full, drained or lost.",
}, []string{"cause"})

// moveCause says why a shard moves. The zero value is for a first placement or a release, which get no Event or metric.
type moveCause struct{ label, words string }

var (
	podIsFull    = moveCause{"full", "there was no room for it"}
	podIsDrained = moveCause{"drained", "its pod is stopping"}
	podIsLost    = moveCause{"lost", "its pod was lost"}
)

// placer moves namespaces between the executor's sidecar and the shard pods.
type placer struct {
	Dependencies
	// shards is nil in a pod that runs none.
	shards *shard.Supervisor
	leases *placement.Leases
	roster *placement.Roster
}

func newPlacer(s Dependencies) placer {
	p := placer{Dependencies: s, leases: placement.WatchLeases(s.Client, s.Pod.Namespace)}
	p.roster = placement.NewRoster(placement.Options{
		Client: s.Client, Leases: p.leases, FissionNamespace: s.Pod.Namespace, SteadySince: s.Lease.SteadySince, Orphaned: s.Queue.Add,
	})
	s.Tasks.Watch(p.leases)
	s.Tasks.Go(func(ctx context.Context) error { p.roster.Run(ctx); return nil })
	for _, c := range []moveCause{podIsFull, podIsDrained, podIsLost} {
		movesTotal.WithLabelValues(c.label)
	}
	return p
}

// self is the value that a namespace's assignment has when it is assigned to this pod.
func (p placer) self() heartbeat.Term {
	if p.IsShardPod {
		return p.Lease.Term()
	}
	return placement.Sidecar
}

func (p placer) isAssignedHere(namespace *corev1.Namespace) bool {
	return namespace != nil && p.Lease.IsLeader() && placement.Of(namespace) == p.self()
}

// confirmAssignment asks the API server before a shard starts, because a cache may not show the last move yet.
func (p placer) confirmAssignment(ctx context.Context, name string) error {
	if !p.IsShardPod && !p.roster.InUse() {
		return nil
	}
	found, err := p.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	if err != nil {
		return fmt.Errorf("reading which pod holds the namespace: %w", err)
	}
	if len(found.Items) == 0 || !p.isAssignedHere(&found.Items[0]) {
		return fmt.Errorf("pod %s no longer holds the namespace", p.Pod.Name)
	}
	return nil
}

// move stops the shard, if it runs here, before it assigns the namespace to another pod.
func (p placer) move(ctx context.Context, namespace *corev1.Namespace, to heartbeat.Term, why moveCause) error {
	if p.shards != nil {
		p.shards.Stop(namespace.Name)
	}
	written, err := placement.Assign(ctx, p.Client.CoreV1().Namespaces(), p.Conditions.Manager, namespace, to)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // The watch will report the change, which triggers another reconcile.
	}
	if err != nil {
		return fmt.Errorf("moving the executor shard of namespace %s: %w", namespace.Name, err)
	}
	p.Namespaces.Wrote(written)
	if why != (moveCause{}) {
		destination := "pod " + to.Lease
		if to == placement.Sidecar {
			destination = "the executor's pod"
		}
		movesTotal.WithLabelValues(why.label).Inc()
		p.Reporter.Normal(ctx, report.About(namespace), reasons.ShardMoved, fmt.Sprintf("The executor shard moves to %s, because %s.", destination, why.words))
	}
	return nil
}

// evacuate assigns a namespace that needs a shard to the pod with the most free memory. Any other namespace
// goes back to the executor's sidecar, which places it when it is next needed.
func (p placer) evacuate(ctx context.Context, namespace *corev1.Namespace, needsShard bool, why moveCause) error {
	if !needsShard {
		return p.move(ctx, namespace, placement.Sidecar, moveCause{})
	}
	to, _ := p.roster.Reserve(namespace.Name, placement.Of(namespace))
	return p.move(ctx, namespace, to, why)
}

// rescue evacuates a namespace if its pod has lost its Lease, and reports whether that is the case.
func (p placer) rescue(ctx context.Context, namespace *corev1.Namespace, needsShard func() bool) (orphaned bool, _ error) {
	ended := p.roster.EndedAt(placement.Of(namespace))
	if ended.IsZero() || !p.Lease.IsLeader() {
		return false, nil
	}
	if wait := rescueDelay - time.Since(ended); p.IsShardPod && wait > 0 {
		p.Queue.AddAfter(namespace.Name, wait)
		return true, nil
	}
	return true, p.evacuate(ctx, namespace, needsShard(), podIsLost)
}
