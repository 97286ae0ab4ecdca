// Package sidecar is the controller framework that every sidecar shares: API clients, the Namespace cache, the
// workqueue, the Lease and the shard supervisor. Package agent creates a Sidecar and a Role, such as executor or
// router, and calls Run. Run then calls the role's Reconcile for each namespace that changes.
package sidecar

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/agent/shard"
	"nswatcher/agent/shard/apifilter"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/internal/version"
	"nswatcher/queue"
)

// Role is the controller of one component's sidecar. Reconcile runs on every replica, whether or not it holds the Lease,
// once all caches are synced. It is called for a namespace when the namespace or its Phase changes, and for all
// namespaces when the Lease holder or the installed components change. An error causes a retry.
type Role interface {
	Reconcile(ctx context.Context, namespace string) error
}

// Gate is a Role that can fail the pod's readiness probe.
type Gate interface {
	Ready() error
}

// Drainer is a Role with requests to finish. Drain is called when the sidecar is told to stop, before its
// tasks and shards end.
type Drainer interface {
	Drain(ctx context.Context)
}

// HostDrainer is a Role with requests to finish before the Fission container stops. That container's preStop hook calls
// DrainHost. The hook also runs when only that container restarts, so the role must keep working afterwards.
type HostDrainer interface {
	DrainHost(ctx context.Context)
}

// Pod is the pod that the sidecar is in. Its namespace is Fission's.
type Pod struct{ Name, Namespace, UID, IP string }

// Host describes the Fission container, which runs in the same pod as the sidecar.
type Host struct {
	Command []string
	Env     []string
	Version string
}

// Getenv reads the Fission container's environment.
func (h Host) Getenv(name string) string {
	for _, variable := range slices.Backward(h.Env) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

// Options is the sidecar's configuration at startup.
type Options struct {
	Component fission.Component
	// Settings are the settings at startup. Sidecar.Live has the current ones.
	Settings settings.Settings
	Pod      Pod
	Host     Host
	Serving  fission.Serving
	// Unsupported says why Serving is NotServed, and how to fix that.
	Unsupported string
	// FrontRoutes is set if the sidecar has the router's port, and Fission's router has moved to names.MovedRouterPort.
	FrontRoutes bool
	// IsShardPod is set in a pod that only runs executor shards, and has no Fission container.
	IsShardPod bool
	Config     *rest.Config
	// Dir is where the sidecar may write.
	Dir string
	// MemoryLimit is that of the sidecar's container, or zero if it is not known.
	MemoryLimit int64
}

// Sidecar is passed to a role's constructor, which may call Watch, Go, Serve and NewShards before Run is called.
type Sidecar struct {
	Options
	Live *settings.Live
	// Client and Config refuse writes unless this pod has renewed its Lease in time, except in
	// the router's pod. Unfenced can always write.
	Client     kubernetes.Interface
	Unfenced   kubernetes.Interface
	Reporter   report.Reporter
	Queue      *queue.Queue
	Lease      *lease.Lease
	Namespaces *Namespaces
	Install    Install
	// Shards and Filter are nil until NewShards.
	Shards *shard.Supervisor
	Filter *apifilter.Filter
	// CallTracer creates spans on behalf of Fission's router. It is set only in the router's pod.
	CallTracer trace.Tracer
	// FissionMetrics, if a role sets it, is served together with the Fission container's metrics.
	FissionMetrics prometheus.Gatherer
	// Calls, if a role sets it, counts each namespace's calls.
	Calls func() map[string]usage.Calls
	// Room, if a role sets it, returns the free shard capacity that is published with each Lease renewal.
	Room func() *heartbeat.Room
	// ShardPodMetrics, if a role sets it, maps each shard pod's name to its metrics address.
	ShardPodMetrics func() map[string]string

	allNamespaces mirror.Source
	configMap     mirror.Source
	// woken is cancelled by Rouse. It is nil unless StartDormant was called.
	woken context.Context
	wake  context.CancelFunc

	mirrors []mirror.Source
	tasks   []func(context.Context) error
	synced  atomic.Bool
	faults  atomic.Pointer[[]string]
}

// New works while the API server is unreachable. Events are sent until ctx ends.
func New(ctx context.Context, options Options) (*Sidecar, error) {
	unfenced, err := newClient(options.Config)
	if err != nil {
		return nil, err
	}
	s := &Sidecar{Options: options, Client: unfenced, Unfenced: unfenced, Queue: queue.New("namespaces")}
	s.faults.Store(new([]string))
	s.Reporter = report.NewReporter(ctx, unfenced.CoreV1(), corev1.EventSource{Component: s.Name()})
	exclusive := s.Component != fission.Router
	leaseOptions := lease.Options{
		Client: unfenced, Namespace: s.Pod.Namespace, Name: heartbeat.LeaseName(s.Component), Pod: s.Pod.Name,
		Exclusive: exclusive, Beat: s.beat, Changed: s.ReconcileAll,
	}
	if s.IsShardPod {
		leaseOptions.Name = s.Pod.Name
		leaseOptions.Owner = &metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: s.Pod.Name, UID: types.UID(s.Pod.UID)}
		leaseOptions.Ended = func() { s.Shards.StopAll() }
	}
	s.Lease = lease.New(leaseOptions)
	if exclusive {
		s.Config = rest.CopyConfig(s.Config)
		s.Config.Wrap(s.Lease.Fence)
		if s.Client, err = newClient(s.Config); err != nil {
			return nil, err
		}
	}
	s.Install = NewInstall(s.Client, s.Pod.Namespace)

	fissionNamespaces := append(fission.Getenv(s.Host.Getenv).WorkloadNamespaces(), s.Pod.Namespace)
	s.Namespaces = NewNamespaces(s.Settings, fissionNamespaces, s.Queue.Add)
	s.allNamespaces = WatchNamespaces(s.Client, s.Namespaces)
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
		if s.Shards != nil {
			s.Shards.SetLimits(now.Shards)
		}
	})
	s.configMap = s.Live.Watch(s.Client, s.Pod.Namespace)
	s.Watch(s.configMap)
}

// HasReadSettings reports whether Live has synced with the ConfigMap. A dormant sidecar watches it too.
func (s *Sidecar) HasReadSettings() bool { return s.configMap.HasSynced() }

func newClient(config *rest.Config) (kubernetes.Interface, error) {
	config = forWriting(config)
	mirror.PreferProtobuf(config)
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making the Kubernetes client: %w", err)
	}
	return client, nil
}

// WatchNamespaces keeps namespaces up to date. It uses no label selector, because a removed
// label would then look like a deletion.
func WatchNamespaces(client kubernetes.Interface, namespaces *Namespaces) mirror.Source {
	all := mirror.NewWithManagedFields(mirror.Select(client.CoreV1().RESTClient(), "namespaces", "", "", ""), &corev1.Namespace{}, TrimNamespace)
	all.OnChange(namespaces.Observe)
	return all
}

func (s *Sidecar) followInstall() {
	static := fission.Getenv(s.Host.Getenv).StaticNamespaces()
	if s.IsShardPod {
		static = nil
	}
	s.Namespaces.SetStatic(static)
	if s.Component == fission.Router {
		return // A router's sidecar follows only the static list of the Fission container in its own pod.
	}
	var installed []fission.Component
	s.Install.OnNamespaceChange(func(string) {
		// When a namespace returns to the static list, its shard must stop before the next pod's Fission container starts.
		s.Namespaces.SetStatic(slices.Concat(static, s.Install.nextStatic(s.Component)))
		if now := s.Install.Components(); !slices.Equal(now, installed) {
			installed = now
			s.ReconcileAll()
		}
	})
	s.Watch(s.Install)
}

// NameOf returns the name that a component's sidecar uses in Events and spans, and as its field manager.
func NameOf(c fission.Component) string { return names.Product + "-" + c.Name }

// Name is NameOf this sidecar's component. All shard pods share a name of their own.
func (s *Sidecar) Name() string {
	if s.IsShardPod {
		return names.ShardPods
	}
	return NameOf(s.Component)
}

// Watch registers caches for Run to keep up to date. Reconcile is not called until they are synced.
func (s *Sidecar) Watch(mirrors ...mirror.Source) { s.mirrors = append(s.mirrors, mirrors...) }

// Synced reports whether all mirrors have had their first list.
func (s *Sidecar) Synced() bool { return s.synced.Load() }

// Go registers a task that Run starts without waiting for the API server. An error from the task stops the sidecar.
func (s *Sidecar) Go(task func(ctx context.Context) error) { s.tasks = append(s.tasks, task) }

// ReconcileAll queues every namespace.
func (s *Sidecar) ReconcileAll() {
	for _, name := range s.Namespaces.Names() {
		s.Queue.Add(name)
	}
}

// Writer returns a writer for the given condition types and for this component's shard
// condition. Each Write replaces that whole set.
func (s *Sidecar) Writer(owns ...corev1.NamespaceConditionType) condition.Writer {
	return condition.Writer{
		Namespaces: s.Client.CoreV1().Namespaces(), Manager: s.Name(),
		Owns: append(owns, condition.Shard(s.Component)), Wrote: s.Namespaces.Wrote,
	}
}

// ShardConditions returns one condition while the namespace's shard is failing, and otherwise none.
func (s *Sidecar) ShardConditions(namespace string) []condition.Condition {
	if s.Shards == nil {
		return nil
	}
	failure := s.Shards.Failure(namespace)
	if failure == nil {
		return nil
	}
	return []condition.Condition{condition.False(condition.Shard(s.Component), report.ReasonOf(failure, shard.ReasonFailed), failure.Error())}
}

// NewShards sets Shards and Filter. The caller provides the component's own options: PortFlag,
// HealthPath, Mute, and a Prepare that opens a session on Filter and adds its Env.
func (s *Sidecar) NewShards(options shard.Options) error {
	listener, err := listenForShards()
	if err != nil {
		return err
	}
	if s.Filter, err = apifilter.New(forWriting(s.Config), listener.Addr(), s.Dir); err != nil {
		return err
	}
	s.serveOn(listener, s.Filter)
	options.Component, options.Command, options.Env = s.Component, s.Host.Command, s.Host.Env
	options.Limits, options.Reporter, options.Changed = s.Settings.Shards, s.Reporter, s.Queue.Add
	options.MemoryLimit = s.MemoryLimit
	options.CapOf = func(namespace string) int64 { return s.Namespaces.Tenant(namespace).MemoryCap }
	s.Shards = shard.New(options)
	return nil
}

// Serve binds the address immediately. It serves from the start of Run until after the shards have stopped.
func (s *Sidecar) Serve(network, address string, handler http.Handler) error {
	listener, err := net.Listen(network, address) //nolint:noctx // Binding does not block.
	if err != nil {
		return fmt.Errorf("listening on %s: %w", address, err)
	}
	s.serveOn(listener, handler)
	return nil
}

// ServeShards is Serve on a free port of the loopback interface. It returns the URL.
func (s *Sidecar) ServeShards(handler http.Handler) (string, error) {
	listener, err := listenForShards()
	if err != nil {
		return "", err
	}
	s.serveOn(listener, handler)
	return "http://" + listener.Addr().String(), nil
}

func listenForShards() (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0") //nolint:noctx // Binding does not block.
	if err != nil {
		return nil, fmt.Errorf("listening for shards: %w", err)
	}
	return listener, nil
}

// SetFaults sets the problems that keep this sidecar from working. The next Lease renewal publishes them.
func (s *Sidecar) SetFaults(faults []string) { s.faults.Store(&faults) }

func (s *Sidecar) beat() heartbeat.Beat {
	beat := heartbeat.Beat{
		PodUID: s.Pod.UID, PodIP: s.Pod.IP, Version: version.Version,
		FissionVersion: s.Host.Version, Serving: s.Serving, Fenced: true, Faults: *s.faults.Load(),
	}
	if s.Room != nil {
		beat.Places, beat.Room = !s.IsShardPod, s.Room()
	}
	return beat
}
