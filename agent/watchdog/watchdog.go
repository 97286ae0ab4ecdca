// Package watchdog keeps FissionReady true to life when the sidecars that write it cannot.
// It runs in the injector, which does not share their fate.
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/names"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

// The reasons of FissionSidecars, and of the Event that follows its removal.
const (
	ReasonSilent    = "SidecarSilent"
	ReasonFaulty    = "SidecarLacksRights"
	ReasonRecovered = "SidecarsRecovered"
)

const (
	manager      = names.Product + "-injector"
	pollInterval = 2 * time.Second
)

type watchdog struct {
	namespaces *sidecar.Namespaces
	writer     condition.Writer
	reporter   report.Reporter
	// finding is nil until the Leases have been read.
	finding atomic.Pointer[finding]
}

type finding struct {
	installed []fission.Component
	// verdict has no Type while all is well.
	verdict condition.Condition
}

// Run is a duty of the leading injector.
func Run(ctx context.Context, config *rest.Config, fissionNamespace string, s settings.Settings) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("making the watchdog's client: %w", err)
	}
	work := queue.New("watchdog")
	w := &watchdog{
		namespaces: sidecar.NewNamespaces(s, nil, work.Add),
		reporter:   report.NewReporter(ctx, client.CoreV1(), corev1.EventSource{Component: manager}),
	}
	w.writer = condition.Writer{
		Namespaces: client.CoreV1().Namespaces(), Manager: manager,
		Owns: []corev1.NamespaceConditionType{condition.Sidecars}, Wrote: w.namespaces.Wrote,
	}
	all, install := sidecar.WatchNamespaces(client, w.namespaces), sidecar.NewInstall(client, fissionNamespace)

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { all.Run(ctx) })
	running.Go(func() { install.Run(ctx) })
	running.Go(func() { work.Run(ctx, s.Workers, w.reconcile) })
	if !sidecar.AwaitSync(ctx, all, install) {
		return nil
	}

	pulses := pulses{}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, 2*pollInterval)
		defer cancel()
		leases, err := client.CoordinationV1().Leases(fissionNamespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			slog.Debug("cannot read the sidecars' Leases", "error", err)
			pulses.excuse(time.Now())
			return
		}
		now := finding{installed: install.Components()}
		now.verdict = pulses.judge(now.installed, leases.Items, time.Now())
		if before := w.finding.Swap(&now); before == nil || before.verdict != now.verdict || !slices.Equal(before.installed, now.installed) {
			for _, name := range w.namespaces.Names() {
				work.Add(name)
			}
		}
	}, pollInterval)
	return nil
}

func (w *watchdog) reconcile(ctx context.Context, item queue.Item) error {
	namespace, phase := w.namespaces.Get(item.Name)
	found := w.finding.Load()
	if namespace == nil || found == nil {
		return nil
	}
	if err := w.dropOrphans(ctx, namespace, found.installed); err != nil {
		return err
	}
	verdict := found.verdict
	if verdict.Type == "" || phase != sidecar.Managed {
		_, err := w.writer.Write(ctx, namespace)
		if err == nil && phase == sidecar.Managed && condition.Find(namespace, condition.Sidecars).Type != "" {
			w.reporter.Normal(ctx, report.About(namespace), ReasonRecovered, "All sidecars are at work again.")
		}
		return err
	}

	// The router's sidecar derives the same Ready if it can, and then its words are left as they are.
	ready := condition.Find(namespace, condition.Ready)
	if ready.Type == "" || ready.Status == corev1.ConditionTrue {
		ready = verdict
		ready.Type = condition.Ready
	}
	news, err := w.writer.Write(ctx, namespace, verdict, ready)
	if len(news) > 0 && news[0].Type == condition.Sidecars {
		w.reporter.Conditions(ctx, namespace, news[:1])
	}
	return err
}

// dropOrphans takes back, in its name, the condition of a component that has since been uninstalled.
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
