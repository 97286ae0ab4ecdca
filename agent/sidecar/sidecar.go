// Package sidecar has what every role is given: API clients, the Lease, the settings, the Namespace cache and the
// workqueue. Package agent creates a Sidecar, passes each role the parts that it names, and calls Run.
package sidecar

import (
	"context"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/agent/shard"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/internal/version"
	"nswatcher/provisioner/contract"
	"nswatcher/queue"
)

// Role is the work of one component's sidecar. Only Reconcile is required.
type Role struct {
	// Reconcile runs on every replica, whether or not it holds the Lease, once all caches are synced. It is called for a
	// namespace when the namespace or its phase changes, and for all when the leader or the installed components change.
	Reconcile queue.Handler
	// Ready can fail the pod's readiness probe.
	Ready func() error
	// Drain finishes requests when the sidecar is told to stop, before its tasks and shards end.
	Drain func(ctx context.Context)
	// DrainFissionContainer finishes requests before the Fission container stops. That container's preStop hook calls it.
	// The hook also runs when only that container restarts, so the role must keep working afterwards.
	DrainFissionContainer func(ctx context.Context)
	// Metrics are served together with the Fission container's.
	Metrics prometheus.Gatherer
	// Calls counts each namespace's calls.
	Calls func() map[string]usage.Calls
	// StandbyMetrics maps each standby's name to its metrics address.
	StandbyMetrics func() map[string]string
}

// Sidecar holds the parts that roles depend on. None of them changes after New.
type Sidecar struct {
	Options
	Live *settings.Live
	// Client and Config refuse writes unless this pod has renewed its Lease in time, except in
	// the router's pod. Unfenced and UnfencedConfig can always write.
	Client         kubernetes.Interface
	Unfenced       kubernetes.Interface
	UnfencedConfig *rest.Config
	Reporter       report.Reporter
	Queue          *queue.Queue
	Lease          *lease.Lease
	Namespaces     *lifecycle.Namespaces
	Install        fission.Install
	Tasks          *Tasks

	shards         *shard.Supervisor
	namespaceWatch mirror.Source
	faults         atomic.Pointer[[]string]
}

// New works while the API server is unreachable. Events are sent until ctx ends.
func New(ctx context.Context, options Options) (*Sidecar, error) {
	unfenced, err := newClient(options.Config)
	if err != nil {
		return nil, err
	}
	s := &Sidecar{Options: options, Client: unfenced, Unfenced: unfenced, UnfencedConfig: options.Config, Queue: queue.New("namespaces"), Tasks: &Tasks{}}
	s.faults.Store(new([]string))
	s.Reporter = report.NewReporter(ctx, unfenced.CoreV1(), corev1.EventSource{Component: s.Name()})
	s.Namespaces = lifecycle.NewNamespaces(s.Settings, s.Pod.Namespace)
	s.Namespaces.OnChange(s.Queue.Add)

	exclusive := s.Component != fission.Router
	s.Lease = lease.New(lease.Options{
		Client: unfenced, Namespace: s.Pod.Namespace, Name: heartbeat.LeaseName(s.Component), Pod: s.Pod.Name,
		Exclusive: exclusive, Beat: s.beat, Changed: s.Namespaces.Resync,
	})
	if exclusive {
		s.Config = rest.CopyConfig(s.Config)
		s.Config.Wrap(s.Lease.Fence)
		if s.Client, err = newClient(s.Config); err != nil {
			return nil, err
		}
	}
	s.namespaceWatch = s.Namespaces.Watch(s.Client)
	s.followInstall()
	s.followSettings()
	return s, nil
}

// followSettings delays Reconcile until the ConfigMap is read, because the settings in the pod spec may be stale.
func (s *Sidecar) followSettings() {
	s.Live = settings.NewLive(s.Settings)
	s.Live.Follow(func(now settings.Settings) {
		report.SetLogLevel(now.LogLevel)
		s.Queue.SetWorkers(now.Workers)
		s.Namespaces.Configure(now)
	})
	s.Tasks.Watch(s.Live.Watch(s.Client, s.Pod.Namespace))
}

// Name is used in Events and spans, and as the field manager.
func (s *Sidecar) Name() string { return names.Sidecar(s.Component.Name) }

// Conditions returns the writer of this sidecar's conditions.
func (s *Sidecar) Conditions() lifecycle.Writer {
	return lifecycle.Writer{Namespaces: s.Client.CoreV1().Namespaces(), Manager: s.Name(), Owns: condition.WrittenBy(s.Component), Wrote: s.Namespaces.Wrote}
}

// SetFaults sets the problems that keep this sidecar from working. The next Lease renewal publishes them.
func (s *Sidecar) SetFaults(faults []string) { s.faults.Store(&faults) }

func (s *Sidecar) beat() heartbeat.Beat {
	return heartbeat.Beat{
		PodUID: s.Pod.UID, PodIP: s.Pod.IP, Version: version.Version, Contract: contract.Digest(),
		FissionVersion: s.Fission.Version, Serving: s.Serving, Fenced: true, Faults: *s.faults.Load(),
	}
}
