// Package watchdog reads the sidecars' Leases, and corrects the FissionReady condition of managed namespaces
// when a sidecar is down or lacks permissions. It also reports a storage pod that runs Fission's own pruner.
// The leading injector calls Run, so it keeps working when the sidecars fail.
package watchdog

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/agent/sidecar"
	"nswatcher/agent/worker/demand"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

// The reasons of the FissionSidecars condition, and of the Event that is emitted when it is removed.
const (
	ReasonSilent    = "SidecarSilent"
	ReasonFaulty    = "SidecarLacksRights"
	ReasonRecovered = "SidecarsRecovered"
)

const (
	manager      = names.Product + "-injector"
	pollInterval = 2 * time.Second
	syncTimeout  = 15 * time.Second
)

type watchdog struct {
	namespaces *sidecar.Namespaces
	pods       *mirror.Mirror[*corev1.Pod]
	demands    []demand.Watch
	writer     condition.Writer
	reporter   report.Reporter
	// pollResult is nil until the Leases have been read.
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

// Run monitors the sidecars until ctx ends. It is an injector.Duty.
func Run(ctx context.Context, config *rest.Config, fissionNamespace string, s settings.Settings) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("making the watchdog's client: %w", err)
	}
	work := queue.New("watchdog")
	w := &watchdog{
		namespaces: sidecar.NewNamespaces(s, nil, work.Add),
		pods:       mirror.New(mirror.Select(client.CoreV1().RESTClient(), "pods", fissionNamespace, fission.SvcLabel+"="+fission.Storage.Svc, ""), &corev1.Pod{}, nil),
		reporter:   report.NewReporter(ctx, client.CoreV1(), corev1.EventSource{Component: manager}),
	}
	w.writer = condition.Writer{
		Namespaces: client.CoreV1().Namespaces(), Manager: manager,
		Owns: []corev1.NamespaceConditionType{condition.Sidecars, condition.Archives}, Wrote: w.namespaces.Wrote,
	}
	all, install := sidecar.WatchNamespaces(client, w.namespaces), sidecar.NewInstall(client, fissionNamespace)
	sources := []mirror.Source{all, install, w.pods}
	for _, kind := range demand.WithoutPackages {
		watch, err := kind.Watch(config)
		if err != nil {
			return err
		}
		watch.OnNamespaceChange(work.Add)
		w.demands, sources = append(w.demands, watch), append(sources, watch)
	}

	var running sync.WaitGroup
	defer running.Wait()
	for _, source := range sources {
		running.Go(func() { source.Run(ctx) })
	}
	running.Go(func() { work.Run(ctx, s.Workers, w.reconcile) })
	if !sidecar.AwaitSync(ctx, all, install) {
		return nil
	}
	// Wait for the caches, so that missing data changes no condition. The timeout covers a kind that cannot be read.
	syncing, cancel := context.WithTimeout(ctx, syncTimeout)
	sidecar.AwaitSync(syncing, sources...)
	cancel()

	defer prunerPodsGauge.Set(0)
	renewals := renewals{}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		now := &pollResult{installed: install.Components(), pruners: fissionPruners(w.pods.All())}
		prunerPodsGauge.Set(float64(len(now.pruners)))
		problems, err := renewals.check(ctx, client.CoordinationV1().Leases(fissionNamespace).List, now.installed)
		if err != nil {
			slog.Debug("cannot read the sidecars' Leases", "error", err)
			return
		}
		now.problems = widenIfUnsynced(problems, w.demands)
		if !now.equal(w.pollResult.Swap(now)) {
			for _, name := range w.namespaces.Names() {
				work.Add(name)
			}
		}
	}, pollInterval)
	return nil
}

func (w *watchdog) reconcile(ctx context.Context, item queue.Item) error {
	namespace, phase := w.namespaces.Get(item.Name)
	found := w.pollResult.Load()
	if namespace == nil || found == nil {
		return nil
	}
	if err := w.dropOrphans(ctx, namespace, found.installed); err != nil {
		return err
	}
	if phase != sidecar.Managed {
		_, err := w.writer.Write(ctx, namespace)
		return err
	}

	var demands []demand.Demand
	for _, watch := range w.demands {
		demands = append(demands, watch.Demands(namespace.Name)...)
	}
	sidecars, archives := sidecarsCondition(found.problems, demands), archivesCondition(found.pruners, namespace.Name)
	changes, err := w.writer.Write(ctx, namespace, withReady(namespace, sidecars, archives)...)
	if err != nil {
		return err
	}
	w.reporter.Conditions(ctx, namespace, slices.DeleteFunc(changes, func(c condition.Condition) bool { return c.Type == condition.Ready }))
	if sidecars.Type == "" && condition.Find(namespace, condition.Sidecars).Type != "" {
		w.reporter.Normal(ctx, report.About(namespace), ReasonRecovered, "All sidecars that this namespace needs are working.")
	}
	if archives.Type == "" && condition.Find(namespace, condition.Archives).Type != "" {
		w.reporter.Normal(ctx, report.About(namespace), reasonPrunerStopped, "Fission's own archive pruner no longer threatens this namespace's archives.")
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

// dropOrphans removes the conditions of uninstalled components. It writes as each component's field manager.
func (w *watchdog) dropOrphans(ctx context.Context, namespace *corev1.Namespace, installed []fission.Component) error {
	for _, component := range fission.Components {
		if slices.Contains(installed, component) {
			continue
		}
		writer := w.writer
		writer.Manager, writer.Owns = sidecar.NameOf(component), []corev1.NamespaceConditionType{condition.Shard(component)}
		if _, err := writer.Write(ctx, namespace); err != nil {
			return err
		}
	}
	return nil
}
