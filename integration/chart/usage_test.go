package chart

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/manifest"
)

// usageHistory has one sample a day, for 40 days, of which the month is the last 30.
var usageHistory = []struct {
	tenant string
	// pods maps each pod to its samples, as runs of a first value, a step and a number of further samples.
	pods map[string]string
	used int
}{
	{"steady", map[string]string{"a": "0+10x40"}, 300},
	{"on-three-replicas", map[string]string{"a": "0+10x40", "b": "500+1x40", "c": "7+0x40"}, 330},
	{"rolled", map[string]string{"a": "0+10x20 stale", "b": "_x21 10+10x19"}, 300},
	{"restarted-in-its-pod", map[string]string{"a": "0+10x20 10+10x19"}, 300},
	{"restarted-as-the-month-began", map[string]string{"a": "0+100x10 10+10x29"}, 300},
	{"called-once", map[string]string{"a": "_x15 1+0x25"}, 1},
	{"offboarded", map[string]string{"a": "0+10x15 stale"}, 50},
	{"missed-by-scrapes", map[string]string{"a": "0+10x15 stale _x3 200+10x20"}, 300},
}

func TestUsageQueriesAreRightAcrossRestartsAndReplicas(t *testing.T) {
	t.Parallel()
	const hour, smallTenants = 3600, 600
	units := map[string]int{
		"nswatcher_tenant_calls_total": 1, "nswatcher_tenant_call_seconds_total": hour, "nswatcher_tenant_build_seconds_total": hour,
		"nswatcher_tenant_pod_cpu_seconds_total": hour, "nswatcher_tenant_pod_memory_byte_seconds_total": hour << 30,
	}
	var input, tests strings.Builder
	add := func(metric, tenant, pod, result, samples string) {
		scaled := regexp.MustCompile(`\d+\+\d+`).ReplaceAllStringFunc(samples, func(run string) string {
			var first, step int
			_, err := fmt.Sscanf(run, "%d+%d", &first, &step)
			require.NoError(t, err)
			return fmt.Sprintf("%d+%d", first*units[metric], step*units[metric])
		})
		fmt.Fprintf(&input, "  - {series: '%s{tenant=%q,pod=%q,result=%q}', values: %s}\n", metric, tenant, pod, result, scaled)
	}
	expect := func(query string, unit int) {
		fmt.Fprintf(&tests, "  - expr: %q\n    eval_time: 40d\n    exp_samples:\n", fmt.Sprintf("round((%s) / %d, 0.5)", query, unit))
		for _, history := range usageHistory {
			fmt.Fprintf(&tests, "    - {labels: '{tenant=%q}', value: %d}\n", history.tenant, history.used)
		}
		for i := range smallTenants {
			fmt.Fprintf(&tests, "    - {labels: '{tenant=\"t%d\"}', value: %d}\n", i, 30*i)
		}
	}
	for metric := range units {
		for _, history := range usageHistory {
			for pod, samples := range history.pods {
				add(metric, history.tenant, pod, "ok", samples)
			}
		}
		for i := range smallTenants {
			add(metric, fmt.Sprint("t", i), "a", "ok", fmt.Sprintf("0+%dx40", i))
		}
		add(metric, "gone-before-the-month", "a", "ok", "0+10x5 stale")
	}
	add("nswatcher_tenant_calls_total", "steady", "a", "limited", "0+99x40")

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(manifest.RenderMonitoring[corev1.ConfigMap](t, "dashboards").Data["nswatcher-usage.json"]), &dashboard))
	require.Len(t, dashboard.Panels[0].Targets, len(units))
	for _, column := range dashboard.Panels[0].Targets {
		expect(strings.ReplaceAll(column.Expr, "$__range", "30d"), 1)
	}
	documented := regexp.MustCompile("(?s)```promql\n(.*?)```").FindStringSubmatch(lab.ReadFile(t, lab.Path("docs/reference/observability.md")))
	require.NotNil(t, documented)
	expect(documented[1], hour)

	file := filepath.Join(t.TempDir(), "usage.test.yaml")
	document := "evaluation_interval: 1d\ntests:\n- interval: 1d\n  input_series:\n" + input.String() + "  promql_expr_test:\n" + tests.String()
	require.NoError(t, os.WriteFile(file, []byte(document), 0o600))
	lab.Run(t, "promtool", "test", "rules", file)
}
