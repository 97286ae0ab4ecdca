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
	"nswatcher/agent/trim"
	"nswatcher/agent/worker"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/internal/version"
	"nswatcher/provisioner/fissiontenant"
)

// frontedPorts says which of the Fission container's ports the sidecar listens on, apart from the router's.
type frontedPorts struct{ metrics, archives bool }

func run(ctx context.Context, options sidecar.Options, front frontedPorts) error {
	report.StartLogging(options.Settings.LogLevel)
	untested := chooseServing(ctx, &options)
	slog.Info("starting", "version", version.Version, "component", options.Component.Name, "fission", options.Host.Version, "serving", options.Serving)
	if options.Serving == fission.NotServed {
		slog.Warn(options.Unsupported)
	}

	// This context outlives ctx, because Events and spans must still be sent while the sidecar drains and stops.
	reporting, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	s, err := sidecar.New(reporting, options)
	if err != nil {
		return err
	}
	s.Live.SaveTo(savedSettings)
	if s.FrontRoutes {
		// This comes first, because StartTracing replaces Fission's OTEL_* variables with ours.
		var flush func()
		s.CallTracer, flush = report.StartCallTracing(reporting)
		defer flush()
	}
	flush, err := report.StartTracing(reporting, s.Name(), options.Settings.Telemetry)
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
		// Under heavy load, more garbage collection is better than an OOM kill.
		debug.SetMemoryLimit(s.MemoryLimit / 5 * 4)
	}
	if front.metrics || s.IsShardPod {
		if err := serveFissionMetrics(s); err != nil {
			return err
		}
	}
	if !s.IsShardPod { // A shard pod uses the executor's ServiceAccount, which the executor's sidecar audits.
		s.Go(func(ctx context.Context) error { return auditPermissions(ctx, s) })
	}
	if s.Component == fission.Executor && !s.IsShardPod && s.Serving != fission.NotServed {
		s.Go(func(ctx context.Context) error { warnOfCaveats(ctx, s, untested); return nil })
	}
	s.Go(func(ctx context.Context) error { trim.WhenQuiet(ctx); return nil })
	return s.Run(ctx, role)
}

// chooseServing sets options.Serving from the Fission version. It returns a warning if that version is untested.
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

// newRole picks the sidecar's work from its component and from the way in which namespaces are served.
func newRole(s *sidecar.Sidecar) (sidecar.Role, error) {
	switch {
	case s.IsShardPod:
		return executor.NewShardPod(s)
	case s.Component == fission.Router:
		return router.New(s)
	case s.Component == fission.Executor && s.Serving == fission.ByTenants:
		return fissiontenant.New(s)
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

// idleRole only removes a shard condition that is left over from an earlier Fission version.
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
