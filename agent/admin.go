package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"runtime"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/settings"
)

const drainPath = "/drain"

// serveAdmin serves the read-only endpoints on the pod's IP. It serves the drain endpoint on
// a Unix socket, so that no other pod can call it.
func serveAdmin(s *sidecar.Sidecar, role sidecar.Role) error {
	admin := http.NewServeMux()
	admin.Handle("GET "+names.MetricsPath, promhttp.Handler())
	admin.HandleFunc("GET "+names.LivePath, func(http.ResponseWriter, *http.Request) {})
	admin.HandleFunc("GET "+names.ReadyPath, func(w http.ResponseWriter, _ *http.Request) {
		if role.Ready != nil {
			if err := role.Ready(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		}
	})
	admin.HandleFunc("GET "+names.ShardsPath, func(w http.ResponseWriter, _ *http.Request) {
		infos := []usage.Shard{}
		if s.Shards() != nil {
			infos = s.Shards().Infos()
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(infos)
	})
	admin.HandleFunc("GET "+names.UsagePath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(usageOf(s, role))
	})
	admin.Handle("GET "+names.SettingsPath, s.Live)
	serveProfiles(admin, s.Live)
	if err := s.Tasks.ServePort(names.AdminPort, admin); err != nil {
		return err
	}

	if role.DrainFissionContainer == nil {
		return nil
	}
	if err := os.Remove(names.ControlSocket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("removing the previous sidecar's socket: %w", err)
	}
	control := http.NewServeMux()
	control.HandleFunc("POST "+drainPath, func(_ http.ResponseWriter, r *http.Request) { role.DrainFissionContainer(r.Context()) })
	_, err := s.Tasks.Serve("unix", names.ControlSocket, control)
	return err
}

func usageOf(s *sidecar.Sidecar, role sidecar.Role) (report usage.Report) {
	if s.Shards() != nil && s.Lease.IsLeader() {
		report.Capacity = new(s.Shards().Capacity())
	}
	if role.Calls != nil {
		report.Calls = role.Calls()
	}
	return report
}

// serveProfiles answers 404 while profiling is off. The heap profile covers the time since it was turned on.
func serveProfiles(admin *http.ServeMux, live *settings.Live) {
	usualRate := runtime.MemProfileRate
	sample := func(s settings.Settings) {
		rate := 0
		if s.Profiling {
			rate = usualRate
		}
		if rate != runtime.MemProfileRate {
			runtime.MemProfileRate = rate
		}
	}
	sample(*live.Get())
	live.Follow(sample)
	for path, profile := range map[string]http.HandlerFunc{"/debug/pprof/": pprof.Index, "/debug/pprof/profile": pprof.Profile} {
		admin.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			if !live.Get().Profiling {
				http.NotFound(w, r)
				return
			}
			profile(w, r)
		})
	}
}

func drainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "drain",
		Short: "Wait until this pod's sidecar has finished its requests (the Fission container's preStop hook)",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			client := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "unix", names.ControlSocket)
			}}}
			request, err := http.NewRequestWithContext(command.Context(), http.MethodPost, "http://sidecar"+drainPath, nil)
			if err != nil {
				return err
			}
			response, err := client.Do(request)
			if err != nil {
				return fmt.Errorf("asking the sidecar to drain: %w", err)
			}
			return response.Body.Close()
		},
	}
}
