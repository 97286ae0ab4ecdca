// Command nswatcher makes an unmodified Fission serve every namespace that has a given label. One binary is
// the sidecar, the injector and the CLI. See package agent for a map of the code.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // As in kubectl.

	"nswatcher/agent"
	"nswatcher/internal/api/names"
	"nswatcher/internal/cli/check"
	"nswatcher/internal/cli/inject"
	"nswatcher/internal/cli/kubeflags"
	"nswatcher/internal/cli/logs"
	"nswatcher/internal/cli/smoke"
	"nswatcher/internal/cli/status"
	"nswatcher/internal/injector"
	"nswatcher/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process without cleaning up.
	context.AfterFunc(ctx, stop)
	if err := rootCommand(os.Args).ExecuteContext(ctx); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", names.Product, err)
		os.Exit(1)
	}
}

func rootCommand(args []string) *cobra.Command {
	root := &cobra.Command{
		Use:           names.Product,
		Short:         "Make an unmodified Fission serve every namespace that has a given label",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	flags := kubeflags.New()
	root.AddCommand(
		status.Command(flags),
		check.Command(flags),
		logs.Command(flags),
		smoke.Command(flags),
		inject.Command(),
		injector.Command(),
		agent.Command(),
		&cobra.Command{
			Use:   "version",
			Short: "Print the version",
			Args:  cobra.NoArgs,
			Run:   func(command *cobra.Command, _ []string) { fmt.Fprintln(command.OutOrStdout(), version.Version) },
		},
	)

	// kubectl runs a plugin as kubectl-NAME, and asks kubectl_complete-NAME for its completions.
	program, args := filepath.Base(args[0]), args[1:]
	if strings.HasPrefix(program, "kubectl") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl " + names.Product}
	}
	if strings.HasPrefix(program, "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(args)
	return root
}
