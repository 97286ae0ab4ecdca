// Package logs implements `nswatcher logs`, which main registers. It reads the logs of the sidecars, the standbys and the
// injector through the API server, keeps the lines about one namespace, and merges them by time. For a developer, it
// reads the namespace's own pods and Events instead.
package logs

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/cli/install"
	"nswatcher/internal/cli/kubeflags"
)

type options struct {
	tenant string
	// functions reads the tenant's own pods and Events instead of Fission's namespace.
	functions bool
	follow    bool
	// since is zero for the whole log.
	since time.Time
	// tail is negative for all lines.
	tail               int
	prefix, timestamps bool
}

// Command is "nswatcher logs".
func Command(flags *kubeflags.Flags) *cobra.Command {
	var (
		o         options
		since     time.Duration
		sinceTime string
	)
	cmd := &cobra.Command{
		Use:   "logs NAMESPACE",
		Short: "Print what Fission's components and nswatcher have logged about a namespace",
		Long: `Print what Fission's components and nswatcher have logged about a namespace.

It reads the logs of all sidecars and of the injector, keeps the lines of the namespace's shards and those
that name it, and merges them by time. You must be allowed to list pods and to get pods/log in Fission's namespace.

With --functions, it prints the output of the namespace's function and builder pods, and the Events of its Fission objects.
That needs permissions in that namespace only, and is the default if you may not read Fission's namespace.`,
		Example: `  nswatcher logs team-a --since 10m
  nswatcher logs team-a --tail 20 -f
  nswatcher logs team-a --functions
  nswatcher logs team-a --prefix=false | jq .msg`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if o.tenant, err = tenantOf(args, flags.Namespace()); err != nil {
				return err
			}
			if o.since, err = startOf(since, sinceTime); err != nil {
				return err
			}
			r := &reader{options: o, out: cmd.OutOrStdout(), notices: cmd.ErrOrStderr(), interval: pollInterval}
			if err = r.connect(cmd, flags); err == nil {
				err = r.run(cmd.Context())
			}
			switch {
			case apierrors.IsForbidden(err) && r.functions:
				return fmt.Errorf("%w; you must be allowed to list pods and events, and to get pods/log, in namespace %s", err, o.tenant)
			case apierrors.IsForbidden(err):
				return fmt.Errorf("%w; the sidecars' logs are in Fission's namespace, where you must be allowed to list pods and to get pods/log. "+
					"For the namespace's own pods and Events, add --functions", err)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&o.follow, "follow", "f", false, "Keep printing new lines, including those of pods that start later")
	cmd.Flags().BoolVar(&o.functions, "functions", false, "Print the output of the namespace's function and builder pods, and its Events")
	cmd.Flags().DurationVar(&since, "since", 0, "Print only lines newer than this, such as 30s or 2h")
	cmd.Flags().StringVar(&sinceTime, "since-time", "", "Print only lines from this time on, in RFC 3339")
	cmd.Flags().IntVar(&o.tail, "tail", -1, "Print only this many of the namespace's latest lines, or all with -1")
	cmd.Flags().BoolVar(&o.prefix, "prefix", true, "Start each line with the name of its pod, or of its Event's object")
	cmd.Flags().BoolVar(&o.timestamps, "timestamps", false, "Start each line with the time at which it was logged")
	flags.AddTo(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("since", "since-time")
	return cmd
}

// tenantOf returns the namespace argument, or the value of -n if there is none. With an argument, -n names Fission's namespace.
func tenantOf(args []string, namespaceFlag string) (string, error) {
	tenant := namespaceFlag
	if len(args) > 0 {
		tenant = args[0]
	}
	if tenant == "" {
		return "", errors.New("name the namespace whose lines you want: nswatcher logs NAMESPACE")
	}
	if faults := validation.IsDNS1123Label(tenant); len(faults) > 0 {
		return "", fmt.Errorf("%q is not a namespace's name: %s", tenant, strings.Join(faults, "; "))
	}
	return tenant, nil
}

func startOf(since time.Duration, sinceTime string) (time.Time, error) {
	switch {
	case since < 0:
		return time.Time{}, errors.New("--since must not be negative")
	case since > 0:
		return time.Now().Add(-since), nil
	case sinceTime == "":
		return time.Time{}, nil
	}
	start, err := time.Parse(time.RFC3339, sinceTime)
	if err != nil {
		return time.Time{}, fmt.Errorf("--since-time %q is not in RFC 3339: write it as 2026-01-02T15:04:05Z", sinceTime)
	}
	return start, nil
}

func (r *reader) connect(cmd *cobra.Command, flags *kubeflags.Flags) error {
	config, err := flags.Config()
	if err != nil {
		return err
	}
	if r.client, err = kubernetes.NewForConfig(config); err != nil {
		return fmt.Errorf("creating the Kubernetes client: %w", err)
	}
	if r.functions {
		return nil
	}
	configMap, err := install.Find(cmd.Context(), r.client, flags.Namespace())
	if apierrors.IsForbidden(err) {
		r.functions = true
		return nil
	}
	if err != nil {
		return install.Explain(err)
	}
	r.fissionNamespace = configMap.Namespace
	return nil
}
