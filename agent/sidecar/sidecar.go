// Package sidecar is what the roles share: clients, the namespaces, the queue, the Lease and the shards.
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

	"nswatcher/agent/apifilter"
	"nswatcher/agent/lease"
	"nswatcher/agent/shard"
	"nswatcher/internal/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/heartbeat"
	"nswatcher/internal/mirror"
	"nswatcher/internal/names"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/internal/usage"
	"nswatcher/internal/version"
	"nswatcher/queue"
)

// Role is the work of one component's sidecar. Reconcile is called on every replica, holder of the
// Lease or not, once all mirrors are synced: for each namespace, whenever it or its Phase changes,
// and for all when the Lease or the installed components change. An error brings a retry.
type Role interface {
	Reconcile(ctx context.Context, namespace string) error
}

// Gate is a Role that has a say in the pod's readiness.
type Gate interface {
	Ready() error
}

// Drainer is a Role with requests to finish. Drain is called when the sidecar is told to stop, before its
// tasks and shards end.
type Drainer interface {
	Drain(ctx context.Context)
}

// HostDrainer is a Role with requests to finish before the host may stop. DrainHost is called by the host's
// preStop, which also runs when only that container is restarted, so the role must go on working afterwards.
type HostDrainer interface {
	DrainHost(ctx context.Context)
}

// Pod is the pod that the sidecar is in. Its namespace is Fission's.
type Pod struct{ Name, Namespace, UID, IP string }

// Host is Fission's own container.
type Host struct {
	Command []string
	Env     []string
	Version string
}

// Getenv reads the host's environment.
func (h Host) Getenv(name string) string {
	for _, variable := range slices.Backward(h.Env) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

// Options is what a sidecar is told at its start.
type Options struct {
	Component fission.Component
	// Settings are those at the start. Sidecar.Live has those in force.
	Settings settings.Settings
	Pod      Pod
	Host     Host
	Serving  fission.Serving
	// Unsupported says why Serving is NotServed, with the cure.
	Unsupported string
	// FrontRoutes is set where the host router has moved to names.MovedRouterPort.
	FrontRoutes bool
	// IsShardPod is set in a pod that only runs executor shards, and has no host.
	IsShardPod bool
	Config     *rest.Config
	// Dir is where the sidecar may write.
	Dir string
	// MemoryLimit is that of the sidecar's container, or zero if it is not known.
	MemoryLimit int64
}

// Sidecar is handed to a role's constructor, which may call Watch, Go, Serve and NewShards. Then comes Run.
type Sidecar struct {
	Options
	Live *settings.Live
	// Client, like Config, writes only while an exclusive Lease is current. Unfenced always does.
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
	// CallTracer makes spans in the name of Fission's router. It is set in the router's pod only.
	CallTracer trace.Tracer
	// FissionMetrics, if a role sets it, is served beside the host's metrics.
	FissionMetrics prometheus.Gatherer
	// Calls, if a role sets it, counts each namespace's calls.
	Calls func() map[string]usage.Calls
	// Room, if a role sets it, goes into each heartbeat.
	Room func() *heartbeat.Room
	// ShardPodMetrics, if a role sets it, has the address of each shard pod's metrics by the pod's name.
	ShardPodMetrics func() map[string]string

	allNamespaces mirror.Source
	configMap     mirror.Source
	// roused is nil without StartDormant.
	roused context.Context
	rouse  context.CancelFunc

	mirrors []mirror.Source
	tasks   []func(context.Context) error
	synced  atomic.Bool
	faults  atomic.Pointer[[]string]
}

// New needs no API server. Events are sent until ctx ends.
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

	fissions := append(fission.Getenv(s.Host.Getenv).WorkloadNamespaces(), s.Pod.Namespace)
	s.Namespaces = NewNamespaces(s.Settings, fissions, s.Queue.Add)
	s.allNamespaces = WatchNamespaces(s.Client, s.Namespaces)
	s.followInstall()
	s.followSettings()
	return s, nil
}

// followSettings holds Reconcile back until the ConfigMap is read: the pod's own settings may be long out of date.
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

// HasReadSettings reports whether Live has caught up with the ConfigMap, which a dormant sidecar does too.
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

// WatchNamespaces feeds namespaces. It selects nothing, so that a lost label is not taken for a deletion.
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
		return // It serves what its own host does not, for as long as it lives.
	}
	var installed []fission.Component
	s.Install.OnNamespaceChange(func(string) {
		// A namespace that goes back to the static list must lose its shard before the next pod's host starts.
		s.Namespaces.SetStatic(slices.Concat(static, s.Install.nextStatic(s.Component)))
		if now := s.Install.Components(); !slices.Equal(now, installed) {
			installed = now
			s.ReconcileAll()
		}
	})
	s.Watch(s.Install)
}

// NameOf is how a component's sidecar signs its Events, spans and status writes.
func NameOf(c fission.Component) string { return names.Product + "-" + c.Name }

// Name is NameOf this sidecar's component. All shard pods share a name of their own.
func (s *Sidecar) Name() string {
	if s.IsShardPod {
		return names.ShardPods
	}
	return NameOf(s.Component)
}

// Watch has Run keep mirrors up to date, and hold Reconcile back until they are synced.
func (s *Sidecar) Watch(mirrors ...mirror.Source) { s.mirrors = append(s.mirrors, mirrors...) }

// Synced reports whether all mirrors have had their first list.
func (s *Sidecar) Synced() bool { return s.synced.Load() }

// Go has Run start a task at once, API server or not. An error from it ends the sidecar.
func (s *Sidecar) Go(task func(ctx context.Context) error) { s.tasks = append(s.tasks, task) }

// ReconcileAll queues every namespace.
func (s *Sidecar) ReconcileAll() {
	for _, name := range s.Namespaces.Names() {
		s.Queue.Add(name)
	}
}

// Writer writes this sidecar's conditions: those of the given types and that of its shard.
// Each Write is the whole set.
func (s *Sidecar) Writer(owns ...corev1.NamespaceConditionType) condition.Writer {
	return condition.Writer{
		Namespaces: s.Client.CoreV1().Namespaces(), Manager: s.Name(),
		Owns: append(owns, condition.Shard(s.Component)), Wrote: s.Namespaces.Wrote,
	}
}

// ShardConditions has one condition while the namespace's shard fails, and otherwise none.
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

// NewShards sets Shards and Filter. The caller gives what is particular to the component:
// PortFlag, HealthPath, Mute, and a Prepare that opens a session on Filter and adds its Env.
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

// Serve binds now, and answers from the start of Run until after the shards have stopped.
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

// SetFaults publishes, with the next heartbeat, what keeps this sidecar from its work.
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
