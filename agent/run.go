package agent

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"nswatcher/agent/metricsmerge"
	"nswatcher/agent/sidecar"
	"nswatcher/agent/trim"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/internal/version"
	"nswatcher/routerbridge/invoker"
)

// fronting says in which ways injection has put the sidecar in front of the Fission container.
type fronting struct{ routes, metrics, archives, api bool }

func run(ctx context.Context, options sidecar.Options, front fronting) error {
	report.StartLogging(options.Settings.LogLevel)
	untested := chooseServing(ctx, &options)
	slog.Info("starting", "version", version.Version, "component", options.Component.Name, "fission", options.Fission.Version, "serving", options.Serving)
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
	var calls invoker.Tracing
	if front.routes {
		// This comes first, because StartTracing replaces Fission's OTEL_* variables with ours.
		var flush func()
		calls.Tracer, calls.Propagator, flush = report.StartCallTracing(reporting)
		defer flush()
	}
	flush, err := report.StartTracing(reporting, s.Name(), options.Settings.Telemetry)
	if err != nil {
		return err
	}
	defer flush()

	role, err := newRole(s, front, calls)
	if err != nil {
		return err
	}
	if err := serveAdmin(s, role); err != nil {
		return err
	}
	if s.Shards() == nil && s.MemoryLimit > 0 {
		// Under heavy load, more garbage collection is better than an OOM kill.
		debug.SetMemoryLimit(s.MemoryLimit / 5 * 4)
	}
	if front.metrics || s.IsStandby {
		if err := serveFissionMetrics(s, role); err != nil {
			return err
		}
	}
	s.Tasks.Go(func(ctx context.Context) error { return auditPermissions(ctx, s) })
	if s.Component == fission.Executor && !s.IsStandby && s.Serving != fission.NotServed {
		s.Tasks.Go(func(ctx context.Context) error { warnOfCaveats(ctx, s, untested); return nil })
	}
	s.Tasks.Go(func(ctx context.Context) error { trim.WhenQuiet(ctx); return nil })
	return s.Run(ctx, role)
}

// chooseServing sets options.Serving from the Fission version. It returns a warning if that version is untested.
func chooseServing(ctx context.Context, options *sidecar.Options) (untested string) {
	options.Fission.Version = options.Settings.FissionVersion
	if options.Fission.Version == "" {
		options.Fission.Version = fissionVersion(ctx, options.Fission.Command[0])
	}
	if options.Settings.Mode == settings.ProvisionOnly {
		options.Serving = fission.ProvisionOnly
		return ""
	}
	serving, note := fission.ServingFor(options.Fission.Version, options.Fission.Getenv(fission.TenancyModeEnv))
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

func serveFissionMetrics(s *sidecar.Sidecar, role sidecar.Role) error {
	sources := metricsmerge.Sources{Own: role.Metrics}
	if s.Shards() != nil {
		sources.Shards = s.Shards().MetricsAddrs
	}
	if !s.IsStandby {
		sources.FissionContainer, sources.Standbys = fmt.Sprintf("127.0.0.1:%d", names.MovedMetricsPort), role.StandbyMetrics
	}
	return s.Tasks.ServePort(names.FissionMetricsPort, sources)
}
