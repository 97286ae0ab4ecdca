package agent

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"nswatcher/agent/executor"
	"nswatcher/agent/metricsmerge"
	"nswatcher/agent/pruner"
	"nswatcher/agent/router"
	"nswatcher/agent/sidecar"
	"nswatcher/agent/tenancy"
	"nswatcher/agent/worker"
	"nswatcher/internal/fission"
	"nswatcher/internal/names"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/internal/trim"
	"nswatcher/internal/version"
)

// fronts says which of the host's ports injection has given to the sidecar, beside the router's.
type fronts struct{ metrics, archives bool }

func run(ctx context.Context, options sidecar.Options, front fronts) error {
	report.StartLogging(options.Settings.LogLevel)
	untested := chooseServing(ctx, &options)
	slog.Info("starting", "version", version.Version, "component", options.Component.Name, "fission", options.Host.Version, "serving", options.Serving)
	if options.Serving == fission.NotServed {
		slog.Warn(options.Unsupported)
	}

	// Events and spans are still wanted while the sidecar drains and stops.
	lasting, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	s, err := sidecar.New(lasting, options)
	if err != nil {
		return err
	}
	s.Live.SaveTo(savedSettings)
	if s.FrontRoutes {
		// This comes first, because StartTracing replaces Fission's OTEL_* variables with ours.
		var flush func()
		s.CallTracer, flush = report.StartCallTracing(lasting)
		defer flush()
	}
	flush, err := report.StartTracing(lasting, s.Name(), options.Settings.Telemetry)
	if err != nil {
		return err
	}
	defer flush()

	role, err := newRole(s)
	if err != nil {
		return err
	}
	if err := serveAdmin(s, role); err != nil {
		return err
	}
	if front.archives {
		if err := s.Serve("tcp", fmt.Sprintf(":%d", names.StoragePort), pruner.Guard(s.Host)); err != nil {
			return err
		}
	}
	if s.Shards == nil && s.MemoryLimit > 0 {
		// Under a flood of calls, collecting harder beats being killed.
		debug.SetMemoryLimit(s.MemoryLimit / 5 * 4)
	}
	if front.metrics || s.IsShardPod {
		if err := serveFissionMetrics(s); err != nil {
			return err
		}
	}
	if !s.IsShardPod { // It has the executor's account, which that sidecar audits.
		s.Go(func(ctx context.Context) error { return auditRights(ctx, s) })
	}
	if s.Component == fission.Executor && !s.IsShardPod && s.Serving != fission.NotServed {
		s.Go(func(ctx context.Context) error { warnOfCaveats(ctx, s, untested); return nil })
	}
	s.Go(func(ctx context.Context) error { trim.WhenQuiet(ctx); return nil })
	return s.Run(ctx, role)
}

// chooseServing returns a note if the version of Fission is served and has not been tested.
func chooseServing(ctx context.Context, options *sidecar.Options) (untested string) {
	options.Host.Version = options.Settings.FissionVersion
	if options.Host.Version == "" {
		options.Host.Version = fissionVersion(ctx, options.Host.Command[0])
	}
	if options.Settings.Mode == settings.ProvisionOnly {
		options.Serving = fission.ByHost
		return ""
	}
	serving, note := fission.ServingFor(options.Host.Version, options.Host.Getenv(fission.TenancyModeEnv))
	if serving == fission.ByTenants && note != "" && lacksTenantAPI(ctx, options.Config) {
		serving, note = fission.NotServed, fission.NoTenantAPI
	}
	if options.Serving = serving; serving != fission.NotServed {
		return note
	}
	options.Unsupported = note
	return ""
}

func lacksTenantAPI(ctx context.Context, config *rest.Config) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	client, err := discovery.NewDiscoveryClientForConfig(config)
	return err == nil && fission.LacksTenantAPI(ctx, client)
}

// newRole is the one place where a component and a way of serving choose the work.
func newRole(s *sidecar.Sidecar) (sidecar.Role, error) {
	switch {
	case s.IsShardPod:
		return executor.NewShardPod(s)
	case s.Component == fission.Router:
		return router.New(s)
	case s.Component == fission.Executor && s.Serving == fission.ByTenants:
		return tenancy.New(s)
	case s.Component == fission.Executor:
		return executor.New(s, nil)
	case s.Component == fission.Storage && s.Serving != fission.NotServed:
		return pruner.New(s)
	case s.Component.Sharded && s.Serving == fission.ByShards:
		return worker.New(s)
	default:
		s.StartDormant()
		s.RouseForLeftovers()
		return idleRole{s}, nil
	}
}

// idleRole only takes back a condition that a shard left under an earlier Fission.
type idleRole struct{ *sidecar.Sidecar }

func (r idleRole) Reconcile(ctx context.Context, name string) error {
	namespace, _ := r.Namespaces.Get(name)
	if namespace == nil || !r.Lease.Held() {
		return nil
	}
	_, err := r.Writer().Write(ctx, namespace)
	return err
}

func serveFissionMetrics(s *sidecar.Sidecar) error {
	sources := metricsmerge.Sources{Own: s.FissionMetrics, ShardPods: s.ShardPodMetrics}
	if s.Shards != nil {
		sources.Shards = s.Shards.MetricsAddrs
	}
	if !s.IsShardPod {
		sources.Host = fmt.Sprintf("127.0.0.1:%d", names.MovedMetricsPort)
	}
	return s.Serve("tcp", fmt.Sprintf(":%d", names.FissionMetricsPort), sources)
}
