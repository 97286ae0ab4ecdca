// Package status implements `nswatcher status`, which main registers. It lists the managed namespaces with their conditions,
// and adds shards, calls and memory from each sidecar's admin port, which it reaches through podhttp.
package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"nswatcher/internal/cli/kubeflags"
)

const completionTimeout = 3 * time.Second

// Command is "nswatcher status".
func Command(flags *kubeflags.Flags) *cobra.Command {
	var (
		format string
		watch  bool
	)
	cmd := &cobra.Command{
		Use:   "status [NAMESPACE...]",
		Short: "List the managed namespaces and whether they are served",
		Long: `List the managed namespaces and whether they are served.

AGE is how long a namespace has been managed, and SINCE how long it has been in its state. TRIGGERS counts its HTTPTriggers.
CALLS and ERRORS count since the routers started, and MEMORY is the memory of the namespace's shards.

If you name namespaces, it also lists each function's state, pods and last failure.
If you have permissions in only one namespace, you must name it, and the columns about shards and calls are left out.
Anything else that you may not read is shown as <unknown>, and as null in JSON and YAML.`,
		Example: `  nswatcher status
  nswatcher status team-a -o wide
  kubectl nswatcher status --watch`,
		ValidArgsFunction: completeNamespaces(flags),
		RunE: func(cmd *cobra.Command, only []string) error {
			if !slices.Contains(formats, format) {
				return fmt.Errorf("unknown output format %q: use one of %s", format, strings.Join(formats, ", "))
			}
			c, err := connect(cmd.Context(), flags, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			// -n may name Fission's namespace; any other is a tenant's.
			if name := flags.Namespace(); name != "" && name != c.fissionNamespace {
				only = append(only, name)
			}
			slices.Sort(only)
			out := &printer{out: cmd.OutOrStdout(), format: format, now: time.Now, omitsSidecars: c.fissionNamespace == "", listsFunctions: len(only) > 0}
			return c.show(cmd.Context(), slices.Compact(only), watch, out)
		},
	}
	cmd.Flags().StringVarP(&format, "output", "o", formatTable, "Output format: "+strings.Join(formats, ", "))
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Keep running, and print a namespace again whenever its state changes")
	flags.AddTo(cmd.Flags())
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (c *cluster) show(ctx context.Context, only []string, watch bool, out *printer) error {
	if watch {
		return c.watch(ctx, only, out)
	}
	namespaces, err := c.namespaces(ctx, only)
	if err != nil {
		return err
	}
	more := c.details(ctx, only)
	rows := c.rows(namespaces, only, more)
	for _, name := range only {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.Name == name }) {
			return fmt.Errorf("namespace %q is not managed: it must exist and carry %s", name, c.label())
		}
	}
	if len(rows) == 0 {
		c.notice("No namespace is managed. To add one, give it " + c.label() + ".")
	}
	return out.list(rows, more.capacity)
}

func (c *cluster) label() string {
	if c.fissionNamespace == "" {
		return "the label that nswatcher looks for, which by default is " + c.selector.String()
	}
	return "the label " + c.selector.String()
}

func completeNamespaces(flags *kubeflags.Flags) cobra.CompletionFunc {
	return func(cmd *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		c, err := connect(ctx, flags, cmd.ErrOrStderr())
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		namespaces, err := c.listNamespaces(ctx)
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		var choices []cobra.Completion
		for _, r := range c.rows(namespaces, nil, details{}) {
			if strings.HasPrefix(r.Name, prefix) && !slices.Contains(given, r.Name) {
				choices = append(choices, r.Name)
			}
		}
		return choices, cobra.ShellCompDirectiveNoFileComp
	}
}
