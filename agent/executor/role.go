// Package executor is the controller of the sidecar in Fission's executor pod. Package sidecar calls its
// Reconcile. It is the only controller that onboards and offboards namespaces, which it does through
// package provisioner. It also runs the executor shards, or assigns them to shard pods, whose controller
// is here too. Routers reach the shards through its gateway.
package executor

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/agent/shard"
	"nswatcher/agent/sidecar"
	"nswatcher/agent/worker/demand"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/injector/unserved"
	"nswatcher/internal/mirror"
	"nswatcher/internal/settings"
	"nswatcher/provisioner"
	"nswatcher/queue"
)

// The reasons of this role's conditions and Events. Packages sidecar and provisioner define more.
const (
	ReasonSeen            = "NamespaceSeen"
	ReasonProvisioned     = "Provisioned"
	ReasonServedByHost    = "ServedByHost"
	ReasonFailed          = "ProvisioningFailed"
	ReasonContested       = "RepairContested"
	ReasonUnsupported     = "UnsupportedFission"
	ReasonNearMiss        = "LabelIgnored"
	ReasonOffboarded      = "Offboarded"
	ReasonPodsReplaced    = "PodsReplaced"
	ReasonPodsRefused     = "PodsRefused"
	ReasonImageNotPulled  = "ImageNotPulled"
	ReasonWorkloadsLeft   = "WorkloadsLeft"
	ReasonWorkloadsHealed = "WorkloadsRecovered"

	reasonCopiedConditions  = "CopiedConditionsRemoved"
	reasonAnnotationRefused = "AnnotationRefused"
	reasonAnnotationIgnored = "AnnotationIgnored"
)

// Backend creates and removes what a namespace needs in the cluster. provisioner.Provisioner documents the methods.
type Backend interface {
	Mirrors() []mirror.Source
	InPlace(namespace *corev1.Namespace, components []fission.Component) bool
	Ensure(ctx context.Context, namespace *corev1.Namespace, components []fission.Component) (provisioner.Result, error)
	Holds(namespace string) bool
	// Withdraw makes Fission stop serving the namespace before its workloads are deleted.
	// keepWorkloads is true if something other than nswatcher still serves it.
	Withdraw(ctx context.Context, namespace *corev1.Namespace) (keepWorkloads bool, err error)
	Remove(ctx context.Context, namespace *corev1.Namespace, keepAccounts bool) error
}

// Extension wraps the provisioner's Backend. changed queues a namespace for another reconcile.
type Extension func(inner Backend, changed func(namespace string)) (Backend, error)

type rbacBackend struct {
	*provisioner.Provisioner
	fissionKeepsWorkloads bool
}

func (b rbacBackend) Withdraw(context.Context, *corev1.Namespace) (bool, error) {
	return b.fissionKeepsWorkloads, nil
}

func (b rbacBackend) KeepsWorkloads(*corev1.Namespace) bool { return b.fissionKeepsWorkloads }

// ownConditions are the conditions that this role writes, no matter which pod runs the shard.
var ownConditions = []corev1.NamespaceConditionType{condition.Provisioned, condition.OnboardingTrace, condition.Workloads}

type role struct {
	placer
	// runner is nil without shards.
	runner      *runner
	provisioner *provisioner.Provisioner
	backend     Backend
	writer      condition.Writer
	workloads   workloads
	// unclaimed queues the namespaces for claimObjects.
	unclaimed *queue.Queue
	// demands is nil without shards.
	demands []demand.Watch
	// These four are unset if the Fission version is unsupported.
	functions    *mirror.Mirror[*fission.Function]
	environments *mirror.Mirror[*fission.Environment]
	packages     demand.PackageWatch
	references   *references
	warnings     unserved.Warnings

	mu              sync.Mutex
	namespaceStates map[string]*namespaceState
}

// namespaceState is kept only in memory. Losing it causes at most a repeated Event or repair.
type namespaceState struct {
	uid      types.UID
	nearMiss string
	repairs  *rate.Limiter
}

// New makes the role. extend may be nil.
func New(s *sidecar.Sidecar, extend Extension) (sidecar.Role, error) {
	r := &role{placer: newPlacer(s), writer: s.Writer(ownConditions...), unclaimed: queue.New("claims"), namespaceStates: map[string]*namespaceState{}}
	r.provisioner = provisioner.New(s.Client, provisioner.Options{
		FissionNamespace: s.Pod.Namespace, Accounts: s.Settings.Accounts, Reporter: s.Reporter, Changed: s.Queue.Add,
	})
	s.Live.Follow(func(now settings.Settings) { r.provisioner.SetAccounts(now.Accounts) })
	r.backend = rbacBackend{Provisioner: r.provisioner, fissionKeepsWorkloads: s.Serving == fission.ByHost}
	if extend != nil {
		var err error
		if r.backend, err = extend(r.backend, s.Queue.Add); err != nil {
			return nil, err
		}
	}
	s.Watch(r.backend.Mirrors()...)
	r.workloads = watchWorkloads(s)
	if s.Serving == fission.ByShards {
		var err error
		if r.runner, err = newRunner(r.placer, r.workloads); err != nil {
			return nil, err
		}
		r.functions, r.environments, s.ShardPodMetrics = r.runner.functions, r.runner.environments, r.runner.shardPodMetrics
		if err := r.watchDemands(); err != nil {
			return nil, err
		}
	}
	r.warnings.Reporter = s.Reporter
	if err := r.watchReferences(); err != nil {
		return nil, err
	}
	s.Go(r.countNamespaces)
	s.Go(r.claimObjects)
	return r, nil
}

func (r *role) Reconcile(ctx context.Context, name string) error {
	namespace, phase := r.Namespaces.Get(name)
	r.roster.Observe(name, namespace)
	mayHaveShard := r.runner != nil && (phase == sidecar.Managed || phase == sidecar.Leaving)
	if r.runner != nil && (!mayHaveShard || !r.holds(namespace)) {
		r.runner.stop(name)
	}
	if namespace == nil || !r.Lease.Held() {
		r.forget(name)
		r.dropWarnings(ctx, name)
		return nil
	}
	if !r.holds(namespace) {
		needsShard := func() bool {
			return mayHaveShard && phase == sidecar.Managed && r.runner.shardDemand(name) == shard.Always
		}
		// Wait until the shard pod has released the namespace before removing workloads and
		// permissions, or giving them to another executor.
		if orphaned, err := r.rescue(ctx, namespace, needsShard); orphaned || !mayHaveShard {
			return err
		}
	}
	r.warn(ctx, namespace, phase)
	return r.advance(ctx, namespace, phase)
}

// advance takes the next step in a namespace's life cycle.
func (r *role) advance(ctx context.Context, namespace *corev1.Namespace, phase sidecar.Phase) error {
	if r.Namespaces.HasCopiedConditions(namespace.Name) {
		return r.removeCopiedConditions(ctx, namespace)
	}
	switch phase {
	case sidecar.Managed, sidecar.Static:
		return r.serve(ctx, namespace, phase)
	case sidecar.Protected:
		return r.refuse(ctx, namespace)
	case sidecar.Leaving:
		return r.announceLeaving(ctx, namespace)
	case sidecar.Expired:
		return r.offboard(ctx, namespace)
	case sidecar.Ignored:
		r.warnOfNearMiss(ctx, namespace)
		if r.hasOwnObjects(namespace) {
			// The label was removed before the first condition was written.
			return r.announceLeaving(ctx, namespace)
		}
	}
	return nil
}

// write sets this role's conditions, and records an Event for each one that has changed.
func (r *role) write(ctx context.Context, namespace *corev1.Namespace, id trace.TraceID, provisioned condition.Condition) error {
	changed, err := r.writeConditions(ctx, namespace, id, provisioned)
	r.Reporter.Conditions(ctx, namespace, changed)
	return err
}

// stateFor returns state that only the reconcile of this namespace may use.
func (r *role) stateFor(namespace *corev1.Namespace) *namespaceState {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.namespaceStates[namespace.Name]
	if n == nil || n.uid != namespace.UID {
		n = &namespaceState{uid: namespace.UID}
		r.namespaceStates[namespace.Name] = n
	}
	return n
}

func (r *role) forget(name string) {
	r.provisioner.Forget(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.namespaceStates, name)
}
