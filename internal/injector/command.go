package injector

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/names"
	"nswatcher/internal/injection"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/internal/version"
)

const minLifetime = 30 * time.Second

// Command is `nswatcher injector`, with the two subcommands that the chart's hooks run.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "injector",
		Short: "Serve the webhook that gives Fission's pods their sidecar (the chart runs this)",
		Args:  cobra.NoArgs,
		RunE: inPod(func(ctx context.Context, i *injector) error {
			if o.lifetime < minLifetime {
				return fmt.Errorf("--certificate-lifetime must be at least %s, or a certificate expires before its successor is trusted", minLifetime)
			}
			return i.run(ctx, o)
		}),
	}
	cmd.Flags().BoolVar(&o.webhook, "webhook", true, "Serve the webhook")
	cmd.Flags().BoolVar(&o.roll, "roll-fission", true, "Replace Fission's pods when their injection is missing or stale")
	cmd.Flags().DurationVar(&o.lifetime, "certificate-lifetime", 90*24*time.Hour, "Lifetime of the webhook's certificate, which is renewed after two thirds of that time")
	cmd.AddCommand(&cobra.Command{
		Use:   "verify",
		Short: "Wait until all of Fission's pods are ready with the current sidecar (helm test runs this)",
		Args:  cobra.NoArgs,
		RunE:  inPod(func(ctx context.Context, i *injector) error { return i.verify(ctx) }),
	}, &cobra.Command{
		Use:   "eject",
		Short: "Restart Fission's pods without the sidecar, and keep messages and archives safe (helm uninstall runs this)",
		Args:  cobra.NoArgs,
		RunE:  inPod(func(ctx context.Context, i *injector) error { return i.eject(ctx) }),
	})
	return cmd
}

// inPod builds an injector from the environment that the chart sets, and runs work until SIGINT or SIGTERM.
func inPod(work func(context.Context, *injector) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		i := &injector{namespace: os.Getenv(names.PodNamespaceEnv), pod: os.Getenv(names.PodNameEnv), podUID: os.Getenv(names.PodUIDEnv), document: os.Getenv(configEnv)}
		if i.namespace == "" || i.pod == "" {
			return fmt.Errorf("%s runs only in the pods of nswatcher's chart, which set %s and %s", cmd.CommandPath(), names.PodNamespaceEnv, names.PodNameEnv)
		}
		var err error
		if i.config, err = injection.ParseConfig([]byte(i.document)); err != nil {
			return err
		}
		i.live = settings.NewLive(i.config.Settings)
		report.StartLogging(i.config.Settings.LogLevel)
		if i.connection, err = rest.InClusterConfig(); err != nil {
			return err
		}
		i.connection.QPS, i.connection.Burst = 50, 100
		mirror.PreferProtobuf(i.connection)
		i.connection.UserAgent = names.Injector + "/" + version.Version
		if i.client, err = kubernetes.NewForConfig(i.connection); err != nil {
			return err
		}
		if i.metadata, err = metadata.NewForConfig(i.connection); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return work(ctx, i)
	}
}
