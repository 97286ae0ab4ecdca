package router

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/agent/router/feed"
	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/settings"
	"nswatcher/routerbridge"
	"nswatcher/routerbridge/executorclient"
	"nswatcher/routerbridge/invoker"
)

// engine calls managed functions. The setting routes.engine selects the implementation.
type engine interface {
	bridge(containerAddress string) *routerbridge.Bridge
	// In these two methods, before is nil for a new object, and after is nil for a deleted one.
	triggerChanged(before, after *fission.HTTPTrigger)
	functionChanged(before, after *fission.WholeFunction)
	snapshotChanged(namespace string)
	// serve is given a provisioned namespace and those of its triggers that are served.
	serve(ctx context.Context, namespace *corev1.Namespace, triggers []*fission.HTTPTrigger) error
	stop(namespace string)
	// drained is called when the last request has been answered.
	drained(ctx context.Context)
}

// routes is the part of the role that serves managed namespaces where Fission does not.
type routes struct {
	*sidecar.Sidecar
	table    *routerbridge.Table
	engine   engine
	refusals *refusalReporter
	leases   leases
	loading  *loading

	// mu keeps an older view of a namespace from overwriting a newer one.
	mu sync.Mutex
	// served holds the namespaces that may have a shard or Ingresses to clean up.
	served map[string]bool
}

func newRoutes(s *sidecar.Sidecar, rules routerbridge.Rules, authentication invoker.Authentication) (*routes, error) {
	r := &routes{Sidecar: s, loading: newLoading("http://router." + s.Pod.Namespace), served: map[string]bool{}}
	r.table = routerbridge.NewTable(rules, func(namespace string) {
		r.engine.snapshotChanged(namespace)
		s.Queue.Add(namespace)
	})
	s.Calls = r.table.Calls
	s.Live.Follow(func(now settings.Settings) {
		r.table.SetRoutes(now.RoutesInForce())
		s.ReconcileAll()
	})
	r.refusals = &refusalReporter{table: r.table, namespaces: s.Namespaces, reporter: s.Reporter, changed: s.Queue.Add}

	triggers, err := fission.HTTPTriggers.Mirror(s.Config)
	if err != nil {
		return nil, err
	}
	triggers.OnChange(r.observeTrigger)
	client, err := feed.Functions.Client(s.Config)
	if err != nil {
		return nil, err
	}
	functions := mirror.New(mirror.Select(client, feed.Functions.Resource, metav1.NamespaceAll, "", ""), &feed.Function{}, nil)
	functions.OnChange(r.observeFunction)
	s.Watch(triggers, functions)

	executor := executorclient.New()
	r.leases = watchLeases(s, executor)
	s.Go(r.loading.watchPeers)
	s.Go(r.run)
	s.Go(r.pruneIngresses)
	if s.Settings.Routes.Engine == settings.StockEngine {
		r.engine, err = newShards(r, executor, functions.In)
	} else {
		r.engine = newInvokerEngine(r, executor, functions, authentication)
	}
	return r, err
}

func (r *routes) observeTrigger(before, after *fission.HTTPTrigger) {
	if after == nil {
		r.table.DeleteTrigger(before.Namespace, before.Name)
	} else {
		r.table.SetTrigger(after)
	}
	r.engine.triggerChanged(before, after)
}

func (r *routes) observeFunction(before, after *feed.Function) {
	if after == nil {
		r.table.DeleteFunction(before.Namespace, before.Name)
	} else {
		r.table.SetFunction(after.Namespace, after.Name, after.UID)
	}
	r.engine.functionChanged(before, after)
}

// run fills the table without waiting for the workqueue, whose reconciles may be blocked on writes.
// It then reports refused triggers until ctx ends.
func (r *routes) run(ctx context.Context) error {
	for _, name := range fission.Getenv(r.Host.Getenv).StaticNamespaces() {
		r.syncState(name)
	}
	for !r.Synced() {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-ctx.Done():
			return nil
		}
	}
	for _, name := range r.Namespaces.Names() {
		r.syncState(name)
	}
	r.loading.finish()
	r.refusals.run(ctx, r.Lease.Held)
	return nil
}

// syncState copies a namespace's state into the table. A namespace is registered as soon as it has the label,
// so that early requests are held, not lost.
func (r *routes) syncState(name string) (*corev1.Namespace, routerbridge.Standing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	namespace, phase := r.Namespaces.Get(name)
	var entry routerbridge.Namespace
	switch {
	case r.Namespaces.IsStatic(name):
		entry.Standing = routerbridge.Static
	case phase == sidecar.Managed:
		entry.Standing, r.served[name] = routerbridge.Managed, true
	case phase == sidecar.Leaving:
		entry.Standing, r.served[name] = routerbridge.Withdrawn, true
	case r.served[name]:
		entry.Standing = routerbridge.Withdrawn // Its Ingress names are free only after cleanUp.
	}
	if namespace != nil {
		entry.Annotations = namespace.Annotations
	}
	r.table.SetTenant(name, r.Namespaces.Tenant(name)) // This comes first, so that a suspended namespace never answers.
	r.table.SetNamespace(name, entry)
	return namespace, entry.Standing
}

// register brings the table up to date, and gives the namespace to the engine once it has been provisioned.
func (r *routes) register(ctx context.Context, name string) error {
	namespace, state := r.syncState(name)
	if state != routerbridge.Managed || !isRoutable(namespace) {
		return nil
	}
	snapshot, _ := r.table.Snapshot(name)
	return r.engine.serve(ctx, namespace, snapshot.Triggers)
}

// cleanUp stops serving a namespace that is past its grace period or gone, and deletes its Ingresses.
func (r *routes) cleanUp(ctx context.Context, name string) error {
	namespace, phase := r.Namespaces.Get(name)
	if phase == sidecar.Managed || phase == sidecar.Leaving || r.Namespaces.IsStatic(name) {
		return nil
	}
	r.mu.Lock()
	served := r.served[name]
	r.mu.Unlock()
	if !served && (namespace == nil || condition.Find(namespace, condition.Routed).Type == "") {
		return nil
	}

	r.engine.stop(name)
	if r.Lease.Held() {
		if err := r.deleteIngressesOf(ctx, name); err != nil {
			return err
		}
	}
	r.mu.Lock()
	delete(r.served, name)
	r.mu.Unlock()
	r.syncState(name)
	return nil
}
