// Package check implements `nswatcher check`, which main registers. It inspects Fission, the injector, the sidecars, RBAC
// and the named namespaces, and reports each problem with its symptom and fix. It changes nothing in the cluster. It reuses
// the logic of the injection, provisioner and routes packages, so that it agrees with the sidecars.
package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"nswatcher/internal/cli/kubeflags"
	"nswatcher/internal/injection"
)

const (
	formatText = "text"
	formatJSON = "json"
)

type options struct {
	format         string
	pre, fix       bool
	verbose        bool
	fissionVersion string
	valuesPath     string
	// planned is the injection configuration to assume if the chart is not installed.
	planned injection.Config
	timeout time.Duration
	// hint is the value of --namespace, which may be Fission's namespace or a tenant's.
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

It checks the versions, the settings, the injection, the sidecars, the capacity, RBAC permissions and the isolation.
For each NAMESPACE, it checks the label, objects, permissions, shards, pods, functions and triggers. It changes nothing.
If you have permissions in that NAMESPACE only, it skips the checks that you are not allowed to run.
Problems come first, and then a summary of what passed.
The exit status is 1 if a check fails or could not be run. It is 0 if there are only warnings.`,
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
	cmd.Flags().BoolVarP(&o.verbose, "verbose", "v", false, "Print each check that passes, instead of a summary")
	cmd.Flags().BoolVar(&o.fix, "fix", false, "Print a manifest that restores missing RBAC permissions, instead of the report")
	cmd.Flags().BoolVar(&o.pre, "pre", false, "Check only the prerequisites for installing nswatcher or upgrading Fission")
	cmd.Flags().StringVar(&o.fissionVersion, "fission-version", "", "With --pre, the version of Fission to check instead of the installed one")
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
		return errors.New("--fission-version checks a version that is not installed yet: add --pre")
	}
	if o.valuesPath != "" && !o.pre {
		return errors.New("--values checks an install that does not exist yet: add --pre")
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
		return errors.New("nswatcher is already installed, so its webhook decides what is injected: omit --values")
	}
	r := c.report(ctx)
	if c.fix {
		return c.printFix(r, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	show := func(out io.Writer) error { return r.printText(out, c.verbose) }
	if c.format == formatJSON {
		show = r.printJSON
	}
	if err := show(cmd.OutOrStdout()); err != nil {
		return err
	}
	return r.verdict()
}

// A checkFunc runs one check. No check depends on the result of another, so all of them always run.
type checkFunc func(context.Context) []finding

// sectionPlan lists the checks that make up one section of the report.
type sectionPlan struct {
	title  string
	checks []checkFunc
}

func (c *cluster) plans() []sectionPlan {
	plans := []sectionPlan{
		{"Versions", []checkFunc{c.kubernetesVersion, c.fissionSupport}},
		{"Fission's settings", []checkFunc{c.fissionSettings, c.storagePersistence, c.storageRollout, c.logShipper, c.closedFissionPorts, c.staticFunctions, c.ignoredSettings, c.handovers}},
		{"Platform", []checkFunc{c.admission, c.injectorEgress}},
	}
	switch {
	case c.developer:
		plans = []sectionPlan{{"Versions", []checkFunc{c.kubernetesVersion}}, {"Install", []checkFunc{skipInstall}}}
	case c.pre:
	case c.installErr != nil:
		plans = append(plans, sectionPlan{"Install", []checkFunc{c.notInstalled}})
	default:
		plans = append(plans,
			sectionPlan{"Install", []checkFunc{c.sameVersion, c.validSettings, c.injector, c.injection, c.sidecars, c.standbys}},
			sectionPlan{"Limits", []checkFunc{c.memoryBudget, c.capacity, c.allAnnotations}},
			sectionPlan{"Rights", []checkFunc{c.componentPermissions, c.injectorPermissions, c.copies}},
			sectionPlan{"Fences", []checkFunc{c.admissionPolicies, c.foreignPolicies}},
			sectionPlan{"Isolation", []checkFunc{c.isolation}})
	}
	for _, name := range c.namedTenants() {
		plans = append(plans, sectionPlan{namespaceTitle + name, []checkFunc{func(ctx context.Context) []finding { return c.checkTenant(ctx, name) }}})
	}
	return plans
}

// namedTenants lists the namespaces that the user has asked about.
func (c *cluster) namedTenants() []string {
	if c.hint != "" && c.hint != c.fissionNamespace && !slices.Contains(c.tenants, c.hint) {
		return append(slices.Clone(c.tenants), c.hint)
	}
	return c.tenants
}

func (c *cluster) report(ctx context.Context) report {
	sections := parallelMap(c.plans(), func(plan sectionPlan) section {
		return section{Title: plan.title, Findings: runAll(ctx, plan.checks...)}
	})
	return newReport(slices.DeleteFunc(sections, func(s section) bool { return len(s.Findings) == 0 }))
}

func runAll(ctx context.Context, checks ...checkFunc) []finding {
	return slices.Concat(parallelMap(checks, func(p checkFunc) []finding { return p(ctx) })...)
}

// parallelMap calls work on all items concurrently, and returns the results in the order of the items.
func parallelMap[In, Out any](items []In, work func(In) Out) []Out {
	results := make([]Out, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { results[i] = work(item) })
	}
	group.Wait()
	return results
}
