// Package check is the command that walks the whole runtime contract and reports every broken link.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"nswatcher/agent/inject"
	"nswatcher/internal/kubeflags"
)

const (
	formatText = "text"
	formatJSON = "json"
)

type options struct {
	format         string
	pre, fix       bool
	fissionVersion string
	valuesPath     string
	// planned is what would be injected, for a cluster without the chart.
	planned inject.Config
	timeout time.Duration
	// hint is Fission's namespace or a tenant's, whichever it turns out to be.
	hint    string
	tenants []string
}

// Command is "nswatcher check".
func Command(flags *kubeflags.Flags) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "check [NAMESPACE...]",
		Short: "Find every reason why managed namespaces would not be served",
		Long: `Find every reason why managed namespaces would not be served.

It checks the versions, the settings, the injection, the sidecars, the capacity, each account's rights and the isolation,
and for each NAMESPACE its label, objects, rights, shards, pods, functions and triggers. It changes nothing.
For a developer who has permissions in that NAMESPACE only, it skips what they may not read.
The exit status is 1 if a check fails or could not be made. Warnings alone leave it 0.`,
		Example: `  nswatcher check
  nswatcher check team-a -o json
  nswatcher check --fix | kubectl apply -f -
  nswatcher check --pre -f my-values.yaml
  nswatcher check --pre --fission-version 1.27.0`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, tenants []string) error {
			o.hint, o.tenants = flags.Namespace(), tenants
			if err := o.validate(); err != nil {
				return err
			}
			var err error
			if o.planned, err = plannedInjection(o.valuesPath); err != nil {
				return err
			}
			config, err := flags.Config()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), o.timeout)
			defer cancel()
			c, err := connect(ctx, config, o)
			if err != nil {
				return err
			}
			return c.run(ctx, cmd)
		},
	}
	cmd.Flags().StringVarP(&o.format, "output", "o", formatText, "Output format: text or json")
	cmd.Flags().BoolVar(&o.fix, "fix", false, "Print, in place of the report, a manifest that restores the missing rights")
	cmd.Flags().BoolVar(&o.pre, "pre", false, "Check only what must hold before installing nswatcher or upgrading Fission")
	cmd.Flags().StringVar(&o.fissionVersion, "fission-version", "", "With --pre, the version of Fission to vet in place of the installed one")
	cmd.Flags().StringVarP(&o.valuesPath, "values", "f", "", "With --pre, the file of Helm values that you will install nswatcher with")
	cmd.Flags().DurationVar(&o.timeout, "timeout", time.Minute, "Time after which the remaining checks are reported as unknown")
	flags.AddTo(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("fix", "pre")
	cmd.MarkFlagsMutuallyExclusive("fix", "output")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{formatText, formatJSON}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (o options) validate() error {
	if o.format != formatText && o.format != formatJSON {
		return fmt.Errorf("unknown output format %q: use %s or %s", o.format, formatText, formatJSON)
	}
	if o.fissionVersion != "" && !o.pre {
		return errors.New("--fission-version vets a version that is not installed yet: add --pre")
	}
	if o.valuesPath != "" && !o.pre {
		return errors.New("--values vets an install that has not been made yet: add --pre")
	}
	if o.timeout <= 0 {
		return errors.New("--timeout must be above zero")
	}
	for _, name := range o.tenants {
		if faults := validation.IsDNS1123Label(name); len(faults) > 0 {
			return fmt.Errorf("%q is not a namespace's name: %s", name, strings.Join(faults, "; "))
		}
	}
	return nil
}

func (c *cluster) run(ctx context.Context, cmd *cobra.Command) error {
	if c.valuesPath != "" && c.installErr == nil {
		return errors.New("nswatcher is installed, so its webhook decides what a pod gets: leave --values out")
	}
	r := c.report(ctx)
	if c.fix {
		return c.printFix(r, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	show := r.printText
	if c.format == formatJSON {
		show = r.printJSON
	}
	if err := show(cmd.OutOrStdout()); err != nil {
		return err
	}
	return r.verdict()
}

// A probe looks at one link of the contract. None depends on another's outcome, so all of them run.
type probe func(context.Context) []finding

type chapter struct {
	title  string
	probes []probe
}

func (c *cluster) chapters() []chapter {
	chapters := []chapter{
		{"Versions", []probe{c.kubernetesVersion, c.fissionSupport}},
		{"Fission's settings", []probe{c.hostSettings, c.archivePruner, c.storageRollout, c.logShipper, c.widenedPolicies, c.staticFunctions, c.ignoredSettings}},
		{"Platform", []probe{c.admission, c.injectorEgress}},
	}
	switch {
	case c.developer:
		chapters = []chapter{{"Versions", []probe{c.kubernetesVersion}}, {"Install", []probe{skipInstall}}}
	case c.pre:
	case c.installErr != nil:
		chapters = append(chapters, chapter{"Install", []probe{c.notInstalled}})
	default:
		chapters = append(chapters,
			chapter{"Install", []probe{c.sameVersion, c.validSettings, c.injector, c.injection, c.sidecars, c.shardPods, c.gateway}},
			chapter{"Limits", []probe{c.memoryBudget, c.capacity, c.allAnnotations}},
			chapter{"Rights", []probe{c.accountRights, c.injectorRights, c.copies}},
			chapter{"Fences", []probe{c.admissionPolicies, c.networkPolicies}},
			chapter{"Isolation", []probe{c.isolation}})
	}
	for _, name := range c.namedTenants() {
		chapters = append(chapters, chapter{"Namespace " + name, []probe{func(ctx context.Context) []finding { return c.checkTenant(ctx, name) }}})
	}
	return chapters
}

// namedTenants lists the namespaces that the user has asked about.
func (c *cluster) namedTenants() []string {
	if c.hint != "" && c.hint != c.home && !slices.Contains(c.tenants, c.hint) {
		return append(slices.Clone(c.tenants), c.hint)
	}
	return c.tenants
}

func (c *cluster) report(ctx context.Context) report {
	sections := each(c.chapters(), func(ch chapter) section {
		return section{Title: ch.title, Findings: runAll(ctx, ch.probes...)}
	})
	return newReport(slices.DeleteFunc(sections, func(s section) bool { return len(s.Findings) == 0 }))
}

func runAll(ctx context.Context, probes ...probe) []finding {
	return slices.Concat(each(probes, func(p probe) []finding { return p(ctx) })...)
}

// each works on all items at once, and keeps their order.
func each[In, Out any](items []In, work func(In) Out) []Out {
	results := make([]Out, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { results[i] = work(item) })
	}
	group.Wait()
	return results
}
