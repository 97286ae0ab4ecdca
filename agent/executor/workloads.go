package executor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"nswatcher/agent/executor/template"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
)

const (
	// A namespace gets a burst of writeBurst writes to Deployments, Services and autoscalers, and then writeRate a second.
	writeBurst, writeRate = 100, 20
	// foreignInterval is how often a namespace is reviewed whose Functions use another's objects.
	foreignInterval = 10 * time.Second
)

// writer keeps the Deployments, Services and autoscalers of one namespace.
type writer struct {
	*tenant
	nudges *rate.Limiter

	// mu is held through a reconcile, which makes requests. It is taken before the tenant's lock.
	mu      sync.Mutex
	writes  *rate.Limiter
	written map[objectKey]writtenObject
	// wanted has the names that the current reconcile has claimed.
	wanted sets.Set[string]
}

func newWriter(n *tenant) *writer {
	return &writer{tenant: n, nudges: rate.NewLimiter(rate.Every(obstacleGrace), 1), writes: rate.NewLimiter(writeRate, writeBurst), written: map[objectKey]writtenObject{}}
}

func (w *writer) reconcile(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dutyIn(w.namespace) != runAll {
		return nil
	}
	w.wanted = sets.New[string]()
	defer func() { w.wanted = nil }()

	var errs []error
	var warnings []report.Warning
	unwritten := map[types.UID]*slots.Cause{}
	note := func(about *corev1.ObjectReference, err error) {
		if problem, isProblem := errors.AsType[*report.Problem](err); isProblem {
			unwritten[about.UID] = causef(problem.Reason, "%s %s cannot have pods: %s.", about.Kind, about.Name, quote(problem.Error()))
			warnings = append(warnings, report.Warning{About: *about, Reason: problem.Reason, Message: unwritten[about.UID].Message})
		}
		if report.ReasonOf(err, "") != reasons.InvalidSpec {
			errs = append(errs, err)
		}
	}
	environments := w.Environments.In(w.namespace)
	var sizes map[types.UID]int32
	var idle idleRules
	w.locked(func() {
		w.idle = w.idleRulesIn(w.namespace) // This may come before the tenant's own sync.
		idle, sizes = w.idle, w.sizePools(environments)
	})
	for _, environment := range environments {
		note(fission.Environments.Reference(environment), w.ensurePool(ctx, environment, sizes))
	}
	functions, resolver := w.Functions.In(w.namespace), w.newResolver()
	for _, function := range functions {
		if !function.Spec.IsPooled() {
			note(fission.Functions.Reference(function), w.ensureWorkload(ctx, resolver.resolve(function), idle))
		}
	}
	errs = append(errs, w.autoscalerKind().prune(ctx), w.deploymentKind().prune(ctx), w.serviceKind().prune(ctx))
	maps.DeleteFunc(w.written, func(key objectKey, _ writtenObject) bool { return !w.wanted.Has(key.name) })

	w.reviewWatches(functions)
	w.warnings.Set(ctx, w.namespace, warnings...)
	w.locked(func() { w.unwritten = unwritten })
	if len(unwritten) > 0 {
		w.podWork.Add(w.namespace)
	}
	return errors.Join(errs...)
}

// reviewWatches ends the watches of Secrets and ConfigMaps that no Function needs.
func (w *writer) reviewWatches(functions []*fission.Function) {
	if !slices.ContainsFunc(functions, func(f *fission.Function) bool { return len(f.Spec.Secrets) > 0 }) {
		w.secrets.Stop(w.namespace)
	}
	if !slices.ContainsFunc(functions, func(f *fission.Function) bool { return len(f.Spec.ConfigMaps) > 0 }) {
		w.configMaps.Stop(w.namespace)
	}
	isForeign := func(namespace string) bool { return namespace != "" && namespace != w.namespace }
	if slices.ContainsFunc(functions, func(f *fission.Function) bool {
		return isForeign(f.Spec.Environment.Namespace) || isForeign(f.Spec.Package.Reference.Namespace)
	}) {
		w.podWork.Add(w.namespace)
		w.workloadWork.AddAfter(w.namespace, foreignInterval)
	}
}

func (w *writer) ensurePool(ctx context.Context, environment *fission.Environment, sizes map[types.UID]int32) error {
	if environment.Spec.PoolReplicas() == 0 || environment.DeletionTimestamp != nil {
		return nil
	}
	w.wanted.Insert(template.PoolName(environment))
	pool, err := w.templates.Pool(environment)
	if err != nil {
		return &report.Problem{Reason: reasons.InvalidSpec, Err: err}
	}
	if size, isBounded := sizes[environment.UID]; isBounded {
		pool.Spec.Replicas = new(min(size, replicasOf(pool)))
	}
	return w.deploymentKind().ensure(ctx, pool)
}

// ensureWorkload leaves the objects as they are while the function's inputs are missing, so the last good pods answer.
func (w *writer) ensureWorkload(ctx context.Context, r recipe, idle idleRules) error {
	if r.function.DeletionTimestamp != nil {
		return nil
	}
	name, spec := template.WorkloadName(r.function), &r.function.Spec
	w.wanted.Insert(name)
	if r.inputs == "" {
		return nil
	}
	workload, err := w.templates.Workload(r.function, r.environment, r.inputs)
	if err != nil {
		return &report.Problem{Reason: reasons.InvalidSpec, Err: err}
	}
	replicas := idle.minScale(spec)
	_, exists := w.Deployments.Get(w.namespace, name)
	if !exists && !idle.isSuspended && time.Since(r.function.CreationTimestamp.Time) < spec.IdleTimeout() {
		replicas = max(replicas, 1) // As in Fission, a new function is warm for its first call.
	}
	workload.Deployment.Spec.Replicas = &replicas
	deployments := w.deploymentKind()
	before := deployments.lastUID(name)
	err = cmp.Or(w.serviceKind().ensure(ctx, workload.Service), deployments.ensure(ctx, workload.Deployment), w.autoscalerKind().ensure(ctx, workload.Autoscaler))
	if !exists && replicas > 0 && deployments.lastUID(name) != before {
		w.metrics.coldStarts.WithLabelValues(w.namespace, w.namespace, r.function.Name).Inc()
	}
	return err
}

func (w *writer) deploymentKind() kind[*appsv1.Deployment] {
	// A function's replicas are a minimum, because calls and the autoscaler raise them.
	replicas := func(live, wanted *appsv1.Deployment) int32 {
		if wanted.Labels[fission.ExecutorTypeLabel] == fission.PoolExecutor {
			return replicasOf(wanted)
		}
		return max(replicasOf(live), replicasOf(wanted))
	}
	return kind[*appsv1.Deployment]{
		writer: w, name: "Deployment", cache: w.Deployments, client: w.Client.AppsV1().Deployments(w.namespace), trim: trimDeployment,
		isScaled: func(live, wanted *appsv1.Deployment) bool { return replicas(live, wanted) == replicasOf(live) },
		scale:    func(live, wanted *appsv1.Deployment) { live.Spec.Replicas = new(replicas(live, wanted)) },
		setSpec: func(live, wanted *appsv1.Deployment) bool {
			// Fission's selector has more labels than ours. It can stay, and the pods can roll, while it selects them.
			selector, err := metav1.LabelSelectorAsSelector(live.Spec.Selector)
			if err != nil || !selector.Matches(labels.Set(wanted.Spec.Template.Labels)) {
				return false
			}
			before := live.Spec
			live.Spec = *wanted.Spec.DeepCopy()
			live.Spec.Selector, live.Spec.Replicas = before.Selector, before.Replicas
			return true
		},
	}
}

func (w *writer) serviceKind() kind[*corev1.Service] {
	return kind[*corev1.Service]{
		writer: w, name: "Service", cache: w.services, client: w.Client.CoreV1().Services(w.namespace), trim: trimService,
		setSpec: func(live, wanted *corev1.Service) bool {
			live.Spec.Type, live.Spec.Selector, live.Spec.Ports = wanted.Spec.Type, wanted.Spec.Selector, wanted.Spec.Ports
			return true
		},
	}
}

func (w *writer) autoscalerKind() kind[*autoscalingv2.HorizontalPodAutoscaler] {
	return kind[*autoscalingv2.HorizontalPodAutoscaler]{
		writer: w, name: "HorizontalPodAutoscaler", cache: w.autoscalers, client: w.Client.AutoscalingV2().HorizontalPodAutoscalers(w.namespace), trim: trimAutoscaler,
		setSpec: func(live, wanted *autoscalingv2.HorizontalPodAutoscaler) bool {
			live.Spec = wanted.Spec
			return true
		},
	}
}
