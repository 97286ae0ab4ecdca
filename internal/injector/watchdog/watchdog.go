// Package watchdog reads the sidecars' Leases, and corrects the FissionReady condition of managed namespaces
// when a sidecar is down or lacks permissions. It also reports a storage pod that runs Fission's own pruner.
// It runs in the leading injector, so it keeps working when the sidecars fail.
package watchdog

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

const (
	pollInterval = 2 * time.Second
	syncTimeout  = 15 * time.Second
)

// Watchdog is the controller. Set the exported fields, and call Register before the caches run.
type Watchdog struct {
	FissionNamespace string
	Client           kubernetes.Interface
	Live             *settings.Live
	Namespaces       *lifecycle.Namespaces
	Install          fission.Install
	// Pods are those in Fission's namespace.
	Pods     *mirror.Mirror[*corev1.Pod]
	Needs    []fission.NeedWatch
	Reporter report.Reporter
	IsLeader func() bool

	work     *queue.Queue
	writer   lifecycle.Writer
	renewals renewals
	// pollResult is nil until the Leases have been read, and in a replica that does not lead.
	pollResult atomic.Pointer[pollResult]
}

// pollResult is what one poll found. When it changes, every namespace is reconciled.
type pollResult struct {
	installed []fission.Component
	problems  []problem
	// pruners are the storage pods that run Fission's own pruner.
	pruners []*corev1.Pod
}

func (f *pollResult) equal(other *pollResult) bool {
	return other != nil && slices.Equal(f.installed, other.installed) && slices.Equal(f.problems, other.problems) && slices.Equal(f.pruners, other.pruners)
}

// Register adds the Watchdog's handlers to the caches.
func (w *Watchdog) Register() {
	w.work, w.renewals = queue.New("watchdog"), renewals{}
	w.writer = lifecycle.Writer{
		Namespaces: w.Client.CoreV1().Namespaces(), Manager: names.Injector,
		Owns: []corev1.NamespaceConditionType{condition.Sidecars, condition.Archives}, Wrote: w.Namespaces.Wrote,
	}
	w.Namespaces.OnChange(w.work.Add)
	for _, watch := range w.Needs {
		watch.OnNamespaceChange(w.work.Add)
	}
}

// Run monitors the sidecars until ctx ends. All caches but Needs must be synced.
func (w *Watchdog) Run(ctx context.Context) {
	// Wait for the rest too, so that missing data changes no condition. The timeout covers a kind that cannot be read.
	syncing, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	for _, watch := range w.Needs {
		watch.AwaitSync(syncing)
	}
	go w.work.Run(ctx, w.Live.Get().Workers, w.reconcile)
	queue.NewJob("leases").Run(ctx, pollInterval, func(ctx context.Context) error {
		w.poll(ctx)
		return nil
	})
}

func (w *Watchdog) poll(ctx context.Context) {
	if !w.IsLeader() {
		w.pollResult.Store(nil)
		clear(w.renewals)
		prunerPodsGauge.Set(0)
		return
	}
	now := &pollResult{installed: w.Install.WithSidecars(), pruners: injection.FissionPruners(w.Pods.All())}
	prunerPodsGauge.Set(float64(len(now.pruners)))
	problems, err := w.renewals.check(ctx, w.Client.CoordinationV1().Leases(w.FissionNamespace).List, now.installed)
	if err != nil {
		slog.Debug("cannot read the sidecars' Leases", "error", err)
		return
	}
	now.problems = widenIfUnsynced(problems, w.Needs)
	if !now.equal(w.pollResult.Swap(now)) {
		for _, name := range w.Namespaces.Names() {
			w.work.Add(name)
		}
	}
}

func (w *Watchdog) reconcile(ctx context.Context, item queue.Item) error {
	namespace, phase := w.Namespaces.Get(item.Name)
	found := w.pollResult.Load()
	if namespace == nil || found == nil || !w.IsLeader() {
		return nil
	}
	if err := w.dropOrphans(ctx, namespace, found.installed); err != nil {
		return err
	}
	if !phase.IsActive() {
		_, err := w.writer.Write(ctx, namespace)
		return err
	}

	needs := fission.NeedsIn(w.Needs, namespace.Name)
	sidecars, archives := sidecarsCondition(found.problems, needs), archivesCondition(found.pruners, namespace.Name)
	changes, err := w.writer.Write(ctx, namespace, withReady(namespace, sidecars, archives)...)
	if err != nil {
		return err
	}
	w.Reporter.Conditions(ctx, namespace, slices.DeleteFunc(changes, func(c condition.Condition) bool { return c.Type == condition.Ready }))
	if sidecars.Type == "" && condition.Find(namespace, condition.Sidecars).Type != "" {
		w.Reporter.Normal(ctx, report.About(namespace), reasons.SidecarsRecovered, "All sidecars that this namespace needs are working.")
	}
	if archives.Type == "" && condition.Find(namespace, condition.Archives).Type != "" {
		w.Reporter.Normal(ctx, report.About(namespace), reasons.FissionPrunerStopped, "Fission's own archive pruner no longer threatens this namespace's archives.")
	}
	return nil
}

// withReady drops the conditions that have no Type, and adds FissionReady if any is left.
func withReady(namespace *corev1.Namespace, conditions ...condition.Condition) []condition.Condition {
	conditions = slices.DeleteFunc(conditions, func(c condition.Condition) bool { return c.Type == "" })
	blocker, blocked := condition.Blocker(conditions)
	if !blocked {
		return nil
	}
	// The router's sidecar may already have set Ready to False or Unknown. If so, keep its message.
	ready := condition.Find(namespace, condition.Ready)
	if ready.Type == "" || ready.Status == corev1.ConditionTrue {
		ready = blocker
		ready.Type = condition.Ready
	}
	return append(conditions, ready)
}

// dropOrphans removes the conditions of components that have no sidecar any more. It writes as each component's field manager.
func (w *Watchdog) dropOrphans(ctx context.Context, namespace *corev1.Namespace, installed []fission.Component) error {
	for _, component := range fission.Components {
		if slices.Contains(installed, component) {
			continue
		}
		writer := w.writer
		writer.Manager, writer.Owns = names.Sidecar(component.Name), []corev1.NamespaceConditionType{condition.Shard(component)}
		if _, err := writer.Write(ctx, namespace); err != nil {
			return err
		}
	}
	return nil
}
