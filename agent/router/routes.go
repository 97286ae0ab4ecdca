package router

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	networkingv1 "k8s.io/api/networking/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/internal/settings"
	"nswatcher/queue"
	"nswatcher/routerbridge"
	"nswatcher/routerbridge/executorclient"
	"nswatcher/routerbridge/fissionexecutor"
	"nswatcher/routerbridge/invoker"
	"nswatcher/routerbridge/routes"
)

// managedRoutes is the part of the role that serves managed namespaces where Fission does not.
type managedRoutes struct {
	Dependencies
	table     *routes.Table
	bridge    *routerbridge.Bridge
	invoker   *invoker.Invoker
	triggers  *mirror.Mirror[*fission.HTTPTrigger]
	claims    claimStore
	ingresses *ingressKeeper
	refusals  *refusalReporter
	leases    leases
	loading   *loading
	// review looks at all triggers again, because a change in one namespace can decide a conflict in another.
	review queue.Job

	// mu keeps an older view of a namespace from overwriting a newer one.
	mu sync.Mutex
}

// reviewDelay batches a burst of changes into one review.
const reviewDelay = 250 * time.Millisecond

func newManagedRoutes(d Dependencies, rules routes.Rules, authentication invoker.Authentication) (*managedRoutes, error) {
	r := &managedRoutes{Dependencies: d, loading: newLoading("http://router." + d.FissionNamespace), review: queue.NewJob("routes")}
	r.table = routes.NewTable(rules, func(namespace string) {
		d.Queue.Add(namespace)
		r.review.WakeAfter(reviewDelay)
	})
	d.Live.Follow(func(now settings.Settings) {
		r.table.SetRoutes(now.RoutesInForce())
		d.Namespaces.Resync()
	})
	triggers, err := fission.HTTPTriggers.Mirror(d.Config)
	if err != nil {
		return nil, err
	}
	static := d.Env.StaticNamespaces()
	functions, err := fission.Functions.MirrorWith(d.Config, func(f *fission.Function) {
		if !slices.Contains(static, f.Namespace) {
			invoker.Trim(f)
		}
	})
	if err != nil {
		return nil, err
	}
	r.triggers = triggers
	triggers.OnChange(r.observeTrigger)
	functions.OnChange(r.observeFunction)
	d.Tasks.Watch(triggers, functions)

	executor := executorclient.New(func() ([]byte, error) { return os.ReadFile(names.RouterToken) })
	d.Tasks.Go(func(ctx context.Context) error { executor.Run(ctx); return nil })
	r.invoker = invoker.New(invoker.Options{
		Config: invoker.ReadConfig(d.Env, authentication), Executor: executor, FissionExecutor: startFissionExecutor(d), StaticNamespaces: static,
		VerifyToken: routerbridge.TokenVerifier(containerAddress), Function: functions.Get, Tracing: d.Tracing,
	})
	r.bridge = routerbridge.New(r.table, r.invoker, containerAddress)
	r.leases, r.claims, r.ingresses = watchLeases(d, executor), watchClaims(d), newIngressKeeper(d, r.judgeIngress)
	r.refusals = newRefusalReporter(r.table, d.Namespaces, d.Reporter, d.Queue.Add, r.review.WakeAfter)
	d.Tasks.Go(r.loading.watchPeers)
	d.Tasks.Go(r.run)
	return r, nil
}

// startFissionExecutor returns nil if Fission's router may call functions in a way of its own: as a custom build, or through a proxy.
func startFissionExecutor(d Dependencies) *fissionexecutor.Client {
	if d.Live.Get().FissionVersion != "" || d.Env("HTTP_PROXY") != "" || d.Env("http_proxy") != "" {
		return nil
	}
	url := cmp.Or(fission.Flag(d.Command, "--executorUrl"), "http://executor."+d.FissionNamespace)
	client := fissionexecutor.New(invoker.ReadExecutorOptions(d.Env, url, d.Tracing))
	d.Tasks.Go(func(ctx context.Context) error { client.Run(ctx); return nil })
	return client
}

func (r *managedRoutes) observeTrigger(before, after *fission.HTTPTrigger) {
	if after == nil {
		r.table.DeleteTrigger(before.Namespace, before.Name)
	} else {
		r.table.SetTrigger(after)
	}
	if before != nil && (after == nil || after.Spec.Path() != before.Spec.Path()) {
		r.invoker.TriggerRemoved(before, r.triggers.In(before.Namespace))
	}
}

func (r *managedRoutes) observeFunction(before, after *fission.Function) {
	if after == nil {
		r.table.DeleteFunction(before.Namespace, before.Name)
	} else {
		r.table.SetFunction(after.Namespace, after.Name, after.UID)
	}
	if before != nil {
		r.invoker.FunctionChanged(before, after)
	}
}

// run fills the table without waiting for the workqueue, whose reconciles may be blocked on writes.
// It then reviews the triggers until ctx ends.
func (r *managedRoutes) run(ctx context.Context) error {
	for _, name := range r.Env.StaticNamespaces() {
		r.syncState(name)
	}
	if !r.Tasks.AwaitSynced(ctx) {
		return nil
	}
	for _, name := range r.Namespaces.Names() {
		r.syncState(name)
	}
	r.bridge.RoutesLoaded()
	r.loading.finish()
	go r.ingresses.run(ctx)
	r.review.Run(ctx, time.Hour, func(ctx context.Context) error {
		r.refusals.review(ctx, r.Lease.IsLeader())
		r.ingresses.reconcileAll(r.table.IngressNames())
		return nil
	})
	return nil
}

// syncState copies a namespace's state into the table. A namespace is registered as soon as it has the label,
// so that early requests are held, not lost.
func (r *managedRoutes) syncState(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	namespace, phase := r.Namespaces.Get(name)
	entry := routes.NamespaceOf(namespace, phase, r.Namespaces.IsStatic(name))
	entry.Tenant, entry.Claims = r.Namespaces.Tenant(name), r.claims.of(name)
	before := r.table.StateOf(name)
	r.table.SetNamespace(name, entry)
	if before == routes.Managed && entry.State != routes.Managed {
		r.bridge.Forget(name)
		r.invoker.NamespaceRemoved(name)
	}
}

// register brings the table up to date, and stores the namespace's claims to its routes.
func (r *managedRoutes) register(ctx context.Context, name string) error {
	r.syncState(name)
	if r.refusals.isActive() != r.Lease.IsLeader() {
		r.review.Wake()
	}
	if !r.Lease.IsLeader() {
		return nil
	}
	return r.claims.store(ctx, name, r.table.Claims(name))
}

// judgeIngress gives an Ingress name to the trigger that the table says has it.
func (r *managedRoutes) judgeIngress(_ context.Context, name string, current *networkingv1.Ingress) (ingressVerdict, error) {
	if !r.Lease.IsLeader() {
		return ingressVerdict{leave: true}, nil
	}
	if !r.Lease.Current() {
		return ingressVerdict{}, errors.New("the Lease has not been renewed, so the route table may be stale")
	}
	owner := r.table.IngressOwner(name)
	if current == nil {
		return ingressVerdict{owner: owner, leave: owner == nil || r.table.StateOf(owner.Namespace) != routes.Managed}, nil
	}
	holder := current.Labels[fission.TriggerNamespaceLabel]
	namespace, phase := r.Namespaces.Get(holder)
	// A namespace that is newer than the Ingress has been recreated, so the Ingress belonged to its predecessor.
	isOurs := current.Labels[appliedLabel] != "" || phase != lifecycle.Ignored || namespace == nil || current.CreationTimestamp.Before(&namespace.CreationTimestamp)
	return ingressVerdict{owner: owner, leave: !isOurs || r.Namespaces.IsStatic(holder)}, nil
}
