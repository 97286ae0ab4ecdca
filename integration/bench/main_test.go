// Package bench measures nswatcher and its peers side by side on the lab cluster. Run it with `make bench`.
// It is a test binary so that it can use the harness. A missed target is reported, and is no failure.
package bench

import (
	"flag"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

var (
	selection = flag.String("select", ".*", "regular expression for the whole name of each benchmark to run")
	repeats   = flag.Int("repeats", 3, "how often to repeat each measurement; quick ones are repeated several times as often")
	outputDir = flag.String("out", "", "directory for results.json, results.md and the plot")
)

var benchmarks = []struct {
	name    string
	measure func(*testing.T, *result)
	// optIn benchmarks run only when named exactly.
	optIn bool
}{
	{name: "single", measure: single},
	{name: "burst", measure: burst},
	{name: "on-1.27", measure: onFission127},
	{name: "failing", measure: besideFailures},
	{name: "first-call", measure: firstCall},
	{name: "add-tenant", measure: addTenant},
	{name: "cold-start", measure: coldStart},
	{name: "warm-calls", measure: warmCalls},
	{name: "restart", measure: restart},
	{name: "memory", measure: memory},
	{name: "large-objects", measure: largeObjects},
	{name: "neighbours", measure: neighbours},
	{name: "tenant-memory", measure: tenantMemory},
	{name: "idle-teams", measure: idleTeams},
	{name: "executor-killed", measure: executorKilled},
	{name: "faults", measure: otherFaults},
	{name: "scale", measure: scaleTo(100, 300, 1000)},
	{name: "scale-10000", measure: scaleTo(100, 300, 1000, 3000, 10000), optIn: true},
	{name: "tenants-1000", measure: manyTenants(1000)},
	{name: "tenants-5000", measure: manyTenants(5000), optIn: true},
}

func TestMain(m *testing.M) { lab.Main(m) }

func TestBench(t *testing.T) {
	selected, err := regexp.Compile("^(" + *selection + ")$")
	require.NoError(t, err)
	require.Positive(t, *repeats, "REPEATS")
	report := newReport()
	var names []string
	ran := false
	for _, benchmark := range benchmarks {
		names = append(names, benchmark.name)
		if !selected.MatchString(benchmark.name) || benchmark.optIn && *selection != benchmark.name {
			continue
		}
		ran = true
		r := &result{Name: benchmark.name}
		if t.Run(benchmark.name, func(t *testing.T) { benchmark.measure(t, r) }) {
			report.Results = append(report.Results, r)
			require.NoError(t, report.save(*outputDir))
		}
	}
	require.True(t, ran, "%q matches none of %q", *selection, names)
	t.Logf("\n%s\nAlso in %s.", report.markdown(), *outputDir)
}

// The installs that are compared. nswatcher runs with its chart's defaults.
var (
	withNswatcher = lab.Install{ChartDefaults: true}
	stock         = lab.Install{NoNswatcher: true}
	stockTenancy  = lab.Install{Fission: "1.27", NoNswatcher: true}
	onTenancy     = lab.Install{Fission: "1.27", ChartDefaults: true}
)

// on measures on an install that Prometheus does not scrape.
func on(t *testing.T, name string, install lab.Install, measure func(t *testing.T)) {
	t.Helper()
	passed := t.Run(name, func(t *testing.T) {
		lab.Use(t, install)
		lab.StopDaemon(t, "prometheus")
		measure(t)
	})
	if !passed {
		t.FailNow()
	}
}
