// Package executor is the role of the sidecar in the executor's pod. It alone decides a namespace's
// life cycle and provisions it. It runs the executor shards, or leaves them to shard pods, whose role is here too.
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
	"nswatcher/agent/unserved"
	"nswatcher/agent/worker/demand"
	"nswatcher/internal/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/settings"
	"nswatcher/provisioner"
	"nswatcher/queue"
)

// The reasons of this role's conditions and Events, beside those of sidecar and provisioner.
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

// Backend makes and removes what a namespace needs in the cluster. The provisioner describes the methods.
type Backend interface {
	Mirrors() []mirror.Source
	InPlace(namespace *corev1.Namespace, components []fission.Component) bool
	Ensure(ctx context.Context, namespace *corev1.Namespace, components []fission.Component) (provisioner.Result, error)
	Holds(namespace string) bool
	// Withdraw makes Fission let go of the namespace before its workloads are deleted.
	// keepWorkloads says that something which is not ours still serves it.
	Withdraw(ctx context.Context, namespace *corev1.Namespace) (keepWorkloads bool, err error)
	Remove(ctx context.Context, namespace *corev1.Namespace, keepAccounts bool) error
}

// Extension adds to the provisioner's Backend. changed asks for a namespace to be looked at again.
type Extension func(inner Backend, changed func(namespace string)) (Backend, error)

type rbacBackend struct {
	*provisioner.Provisioner
	hostKeepsWorkloads bool
}

func (b rbacBackend) Withdraw(context.Context, *corev1.Namespace) (bool, error) {
	return b.hostKeepsWorkloads, nil
}

func (b rbacBackend) KeepsWorkloads(*corev1.Namespace) bool { return b.hostKeepsWorkloads }

// ownConditions are those that this role writes wherever the shard runs.
var ownConditions = []corev1.NamespaceConditionType{condition.Provisioned, condition.OnboardingTrace, condition.Workloads}

type role struct {
	placer
	// runner is nil without shards.
	runner      *runner
	provisioner *provisioner.Provisioner
	backend     Backend
	writer      condition.Writer
	workloads   workloads
	// unclaimed holds the namespaces whose objects are not yet tied to them.
	unclaimed *queue.Queue
	// demands is nil without shards.
	demands []demand.Watch
	// These four are unset where the version of Fission is not served.
	functions    *mirror.Mirror[*fission.Function]
	environments *mirror.Mirror[*fission.Environment]
	packages     demand.PackageWatch
	references   *references
	warnings     unserved.Warnings

	mu    sync.Mutex
	notes map[string]*notes
}

// notes is what may be forgotten about a namespace at no cost but a repeated Event or repair.
type notes struct {
	uid      types.UID
	nearMiss string
	repairs  *rate.Limiter
}

// New makes the role. extend may be nil.
func New(s *sidecar.Sidecar, extend Extension) (sidecar.Role, error) {
	r := &role{placer: newPlacer(s), writer: s.Writer(ownConditions...), unclaimed: queue.New("claims"), notes: map[string]*notes{}}
	r.provisioner = provisioner.New(s.Client, provisioner.Options{
		FissionNamespace: s.Pod.Namespace, Accounts: s.Settings.Accounts, Reporter: s.Reporter, Changed: s.Queue.Add,
	})
	s.Live.Follow(func(now settings.Settings) { r.provisioner.SetAccounts(now.Accounts) })
	r.backend = rbacBackend{Provisioner: r.provisioner, hostKeepsWorkloads: s.Serving == fission.ByHost}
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
	if r.runner != nil && !(mayHaveShard && r.holds(namespace)) {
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
		// Workloads and permissions are removed, or given to another executor, only after the shard pod has let go.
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
		if r.holdsOwn(namespace) {
			// The label went before a first condition was written.
			return r.announceLeaving(ctx, namespace)
		}
	}
	return nil
}

// write sets this role's conditions, and gives each that is news its Event.
func (r *role) write(ctx context.Context, namespace *corev1.Namespace, id trace.TraceID, provisioned condition.Condition) error {
	news, err := r.writeConditions(ctx, namespace, id, provisioned)
	r.Reporter.Conditions(ctx, namespace, news)
	return err
}

// notesOn returns notes that only the namespace's own turn may use.
func (r *role) notesOn(namespace *corev1.Namespace) *notes {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.notes[namespace.Name]
	if n == nil || n.uid != namespace.UID {
		n = &notes{uid: namespace.UID}
		r.notes[namespace.Name] = n
	}
	return n
}

func (r *role) forget(name string) {
	r.provisioner.Forget(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.notes, name)
}
