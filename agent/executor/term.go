package executor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/mirror"
	"nswatcher/internal/notify"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

const (
	// workers is the number of namespaces for which each queue works at a time.
	workers = 8
	// recordTimeout is how long a term that ends waits for pods to get their record, without which they are replaced.
	recordTimeout = 2 * time.Second
)

// term is one period as the holder of the Lease. All that the executor remembers ends with it.
type term struct {
	*Executor
	ctx context.Context
	end context.CancelFunc

	routers             *routers
	secrets, configMaps *mirror.PerNamespace
	warnings            report.Warnings
	sequence            atomic.Uint64
	// podWork makes no request, so a cold start never waits behind a write of workloadWork or deletions.
	podWork, workloadWork, deletions *queue.Queue

	recording atomic.Int64
	recorded  notify.Signal

	tenantsMu sync.Mutex
	tenants   map[string]*tenant
}

func newTerm(ctx context.Context, e *Executor) *term {
	t := &term{
		Executor: e, warnings: report.Warnings{Reporter: e.Reporter}, tenants: map[string]*tenant{},
		podWork: queue.New("function_pods"), workloadWork: queue.New("workloads"), deletions: queue.New("pod_deletions"),
	}
	t.ctx, t.end = context.WithCancel(ctx)
	t.routers = newRouters(t)
	t.secrets = &mirror.PerNamespace{Client: e.metadata, Resource: corev1.SchemeGroupVersion.WithResource("secrets"), Changed: t.review}
	t.configMaps = &mirror.PerNamespace{Client: e.metadata, Resource: corev1.SchemeGroupVersion.WithResource("configmaps"), Changed: t.review}
	return t
}

func (t *term) run() {
	var running sync.WaitGroup
	running.Go(func() { t.podWork.Run(t.ctx, workers, t.reconcilePods) })
	running.Go(func() { t.workloadWork.Run(t.ctx, workers, t.reconcileWorkloads) })
	running.Go(func() { t.deletions.Run(t.ctx, workers, t.deletePod) })
	running.Go(t.routers.callRoll)
	settings.While(t.ctx, t.Live, func(s settings.Settings) settings.Pools { return s.Pools }, func(context.Context, settings.Pools) {
		for _, name := range t.Namespaces.Names() {
			t.review(name)
		}
	})
	running.Wait()
	t.forEachTenant(func(n *tenant) { n.close() })
	t.recorded.AwaitFor(context.WithoutCancel(t.ctx), recordTimeout, func() bool { return t.recording.Load() == 0 })
}

// review has everything in a namespace looked at again.
func (t *term) review(namespace string) {
	t.podWork.Add(namespace)
	t.workloadWork.Add(namespace)
}

func (t *term) find(namespace string) *tenant {
	t.tenantsMu.Lock()
	defer t.tenantsMu.Unlock()
	return t.tenants[namespace]
}

// withTenant holds the lock of a namespace's tenant, which it creates if there is none.
func (t *term) withTenant(namespace string, use func(*tenant)) {
	for done := false; !done && t.ctx.Err() == nil; {
		t.tenantsMu.Lock()
		n := t.tenants[namespace]
		if n == nil {
			n = newTenant(t, namespace)
			t.tenants[namespace] = n
		}
		t.tenantsMu.Unlock()
		done = n.locked(func() { use(n) })
	}
}

func (t *term) forEachTenant(use func(*tenant)) {
	t.tenantsMu.Lock()
	all := slices.Collect(maps.Values(t.tenants))
	t.tenantsMu.Unlock()
	for _, n := range all {
		n.locked(func() { use(n) })
	}
}

func (t *term) reconcilePods(_ context.Context, item queue.Item) error {
	if t.dutyIn(item.Name) != lendOnly || t.find(item.Name) != nil {
		t.withTenant(item.Name, (*tenant).sync)
	}
	return nil
}

func (t *term) reconcileWorkloads(ctx context.Context, item queue.Item) error {
	var w *writer
	if t.dutyIn(item.Name) == runAll {
		t.withTenant(item.Name, func(n *tenant) { w = n.writer })
	}
	if w == nil {
		return nil
	}
	return w.reconcile(ctx)
}
