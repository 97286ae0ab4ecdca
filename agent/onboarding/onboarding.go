// Package onboarding is the role of the sidecar in Fission's executor pod, and the only controller that onboards and
// offboards namespaces. For each labelled one it calls the provisioner, and writes the conditions, which package executor follows.
package onboarding

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/agent/executor"
	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

// Dependencies are what the role works with.
type Dependencies struct {
	FissionNamespace string
	Env              fission.Getenv
	Serving          fission.Serving
	// Unsupported says why Serving is NotServed.
	Unsupported string
	Executor    *executor.Executor

	Live       *settings.Live
	Client     kubernetes.Interface
	Config     *rest.Config
	Reporter   report.Reporter
	Queue      *queue.Queue
	Lease      *lease.Lease
	Namespaces *lifecycle.Namespaces
	Install    fission.Install
	Conditions lifecycle.Writer
	Tasks      *sidecar.Tasks
}

type role struct {
	Dependencies
	backend   backend
	workloads workloads
	// unclaimed queues the namespaces for claimObjects.
	unclaimed   *queue.Queue
	storagePods *mirror.Mirror[*corev1.Pod]
	// needs is nil without shards.
	needs      []fission.NeedWatch
	references *references
	warnings   report.Warnings

	mu              sync.Mutex
	namespaceStates map[string]*namespaceState
}

// New makes the role.
func New(d Dependencies) (sidecar.Role, error) {
	r, err := newRole(d)
	if err != nil {
		return sidecar.Role{}, err
	}
	return d.Executor.Extend(sidecar.Role{Reconcile: r.reconcile}), r.countPodTime()
}

func newRole(d Dependencies) (_ *role, err error) {
	r := &role{
		Dependencies: d, workloads: watchWorkloads(d), storagePods: watchStoragePods(d), unclaimed: queue.New("claims"),
		warnings: report.Warnings{Reporter: d.Reporter, Remind: d.Queue.AddAfter}, namespaceStates: map[string]*namespaceState{},
	}
	if r.backend, err = newBackend(d); err != nil {
		return nil, err
	}
	d.Tasks.Watch(r.backend.Mirrors()...)
	if err := r.watchNeeds(); err != nil {
		return nil, err
	}
	r.watchReferences()
	d.Tasks.Go(r.countNamespaces)
	d.Tasks.Go(r.claimObjects)
	return r, nil
}

func (r *role) reconcile(ctx context.Context, item queue.Item) error {
	namespace, phase := r.Namespaces.Get(item.Name)
	if namespace != nil && r.Lease.IsLeader() {
		r.warn(ctx, namespace, phase)
		return r.advance(ctx, item, namespace, phase)
	}
	r.forget(item.Name)
	r.dropWarnings(ctx, item.Name)
	if namespace == nil {
		return r.backend.FinishDeletion(ctx, item.Name)
	}
	return nil
}

// advance takes the next step in a namespace's life cycle.
func (r *role) advance(ctx context.Context, item queue.Item, namespace *corev1.Namespace, phase lifecycle.Phase) error {
	if r.Namespaces.HasCopiedConditions(namespace.Name) {
		return r.removeCopiedConditions(ctx, namespace)
	}
	if slices.ContainsFunc(namespace.Status.Conditions, condition.IsObsolete) {
		_, err := r.removeConditions(ctx, namespace, condition.IsObsolete)
		return err
	}
	switch phase {
	case lifecycle.Managed, lifecycle.Static:
		return r.serve(ctx, item, namespace, phase)
	case lifecycle.Protected:
		return r.refuse(ctx, namespace)
	case lifecycle.Leaving:
		return r.announceLeaving(ctx, namespace)
	case lifecycle.Expired:
		return r.offboard(ctx, namespace)
	case lifecycle.Ignored:
		r.forget(namespace.Name)
		if r.backend.HasOwnObjects(namespace) {
			// The label was removed before the first condition was written.
			return r.announceLeaving(ctx, namespace)
		}
	}
	return nil
}
