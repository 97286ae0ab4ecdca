package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"nswatcher/integration/lab"
)

// renderMonitoring decodes the one object that the chart renders with a part of "monitoring" turned on.
func renderMonitoring[T any](t *testing.T, part string, flags ...string) (object T) {
	t.Helper()
	rendered := lab.Run(t, append([]string{
		"helm", "template", "nswatcher", lab.Path("charts/nswatcher"), "--kube-version", "1.34.0",
		"--show-only", "templates/monitoring.yaml", "--set", "monitoring." + part + ".enabled=true",
	}, flags...)...)
	require.NoError(t, yaml.Unmarshal([]byte(rendered), &object))
	return object
}

func readDocument(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// dashboardQuery is for Prometheus if it has an Expr, and otherwise a search in Jaeger.
type dashboardQuery struct{ Expr, Service, Operation, MinDuration, Tags string }

type dashboardPanel struct {
	Title   string
	Targets []dashboardQuery
	Panels  []dashboardPanel
}

func (p dashboardPanel) queries() []dashboardQuery {
	queries := p.Targets
	for _, panel := range p.Panels {
		queries = append(queries, panel.queries()...)
	}
	return queries
}

func dashboardQueries(t *testing.T, dashboard string, variables ...string) []dashboardQuery {
	t.Helper()
	var root dashboardPanel
	require.NoError(t, json.Unmarshal([]byte(strings.NewReplacer(variables...).Replace(dashboard)), &root))
	require.NotEmpty(t, root.queries())
	return root.queries()
}

// hasData does not count NaN, which is the quantile of no observations.
func (q dashboardQuery) hasData(t *testing.T) error {
	if q.Expr != "" {
		value, _, err := lab.Prometheus(t).Query(t.Context(), q.Expr, time.Time{})
		vector, _ := value.(model.Vector)
		if !slices.ContainsFunc(vector, func(sample *model.Sample) bool { return !math.IsNaN(float64(sample.Value)) }) {
			return errors.Join(err, fmt.Errorf("no data for %s", q.Expr))
		}
		return nil
	}
	search := url.Values{"service": {q.Service}, "operation": {q.Operation}, "minDuration": {q.MinDuration}}
	if q.Tags != "" {
		search.Set("tag", strings.Replace(q.Tags, "=", ":", 1))
	}
	response, err := lab.Fetch(lab.JaegerURL + "/api/traces?limit=1&" + search.Encode())
	if !strings.Contains(response.Body, `"spans":[{`) {
		return errors.Join(err, fmt.Errorf("no trace for %+v: %.200s", q, response.Body))
	}
	return nil
}

func waitForData(t *testing.T, queries []dashboardQuery) {
	t.Helper()
	lab.Eventually(t, "data for every query", func() error {
		var failures []error
		for _, query := range queries {
			failures = append(failures, query.hasData(t))
		}
		return errors.Join(failures...)
	})
}

// waitScraped waits until Prometheus has a sample, newer than this call, from the executor's and the router's sidecars.
func waitScraped(t *testing.T) {
	t.Helper()
	lab.WaitQuery(t, fmt.Sprintf(`count(timestamp(up{job="nswatcher",container=~"executor|router"}) > %d) >= 2`, time.Now().Unix()+1))
}

func TestDashboardsAndMetrics(t *testing.T) {
	lab.Parallel(t)
	blockOnboarding(t) // Some series exist only while a namespace is blocked.
	// A rate needs a sample from before, so each thing happens twice.
	var ns *lab.Namespace
	var failing lab.Endpoint
	for range 2 {
		var lift func()
		ns, lift = blockOnboarding(t)
		lift()
		ns.WaitReady()
		failing = ns.Deploy(lab.Function{Code: lab.Fail, Executor: fv1.ExecutorTypeNewdeploy})
		lab.Eventually(t, "the function's own 500", func() error { return lab.Answers(failing.Path, 500, "") })
		waitScraped(t)
	}

	t.Run("every query of ours has data", func(t *testing.T) {
		dashboards := renderMonitoring[corev1.ConfigMap](t, "dashboards")
		require.Len(t, dashboards.Data, 2)
		for _, dashboard := range dashboards.Data {
			waitForData(t, dashboardQueries(t, dashboard, "$__rate_interval", "5m", "$slow", "1ms", "$tenant", ns.Name))
		}
	})

	t.Run("Fission's dashboard and canary queries see a managed namespace", func(t *testing.T) {
		dashboard := readDocument(t, filepath.Join(lab.FissionChart("1.22"), "dashboards/fission-user-dashboard.json"))
		queries := slices.DeleteFunc(
			dashboardQueries(t, dashboard, "$Function_Namespace", ns.Name, "$Function_Name", failing.Name, "$Path", failing.Path, "[1m]", "[5m]"),
			func(q dashboardQuery) bool { return !strings.Contains(q.Expr, failing.Name) })
		require.GreaterOrEqual(t, len(queries), 4)
		waitForData(t, queries)

		call := fmt.Sprintf(`{function_name=%q,function_namespace=%q,path=%q,method="GET"}`, failing.Name, ns.Name, failing.Path)
		assert.Len(t, lab.WaitQuery(t, "fission_function_calls_total"+call), 1)
		assert.Equal(t, model.LabelValue("router"), lab.WaitQuery(t, "fission_function_errors_total"+call)[0].Metric["job"])
		lab.WaitQuery(t, `go_goroutines{job="router",shard=""}`)
	})

	t.Run("the PodMonitor's port reaches every pod", func(t *testing.T) {
		monitor := renderMonitoring[struct {
			Spec struct{ PodMetricsEndpoints []struct{ Port string } }
		}](t, "podMonitor")
		require.Equal(t, []struct{ Port string }{{"nswatcher"}}, monitor.Spec.PodMetricsEndpoints, "the lab's Prometheus picks ports by this name")
		for _, selector := range []string{"svc notin (webhook-service),svc", "app.kubernetes.io/component=injector"} {
			pods := lab.Pods(t, lab.FissionNamespace(), selector)
			require.NotEmpty(t, pods)
			for _, pod := range pods {
				assert.Len(t, lab.WaitQuery(t, fmt.Sprintf(`up{job="nswatcher",pod=%q} == 1`, pod.Name)), 1)
			}
		}
	})

	t.Run("each metric is documented and only those for each tenant name one", func(t *testing.T) {
		manual := readDocument(t, lab.Path("docs/reference/observability.md"))
		suffix := regexp.MustCompile(`_(bucket|count|sum)$`)
		seen := map[string]bool{}
		for _, sample := range lab.WaitQuery(t, `{__name__=~"nswatcher_.+"}`) {
			name := string(sample.Metric[model.MetricNameLabel])
			seen[suffix.ReplaceAllString(name, "")] = true
			if strings.HasPrefix(name, "nswatcher_tenant_") {
				delete(sample.Metric, "tenant") // Unit tests cover the bound on this label's values.
			}
			require.NotContains(t, sample.Metric.String(), ns.Name)
		}
		for name := range seen {
			assert.True(t, strings.Contains(manual, "`"+name+"`"), "docs/reference/observability.md lacks %s", name)
		}
		for _, name := range regexp.MustCompile(`nswatcher_\w+`).FindAllString(readDocument(t, lab.Path("charts/nswatcher/files/alerts.yaml")), -1) {
			assert.True(t, seen[suffix.ReplaceAllString(name, "")], "an alert reads %s, which nothing exports", name)
		}
	})
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	const runbooks = "https://example.com/runbooks.md"
	rule := renderMonitoring[struct{ Spec json.RawMessage }](t, "rules", "--set", "monitoring.rules.runbookURL="+runbooks)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), rule.Spec, 0o600))
	lab.Run(t, "cp", lab.Path("integration/testdata/alerts.test.yaml"), dir)
	lab.Command{Args: []string{"promtool", "check", "rules", "--lint-fatal", "rules.yaml"}, Dir: dir}.Run(t)
	lab.Command{Args: []string{"promtool", "test", "rules", "alerts.test.yaml"}, Dir: dir}.Run(t)

	var spec struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations map[string]string
			}
		}
	}
	require.NoError(t, json.Unmarshal(rule.Spec, &spec))
	require.Len(t, spec.Groups, 1)
	manual, cases := readDocument(t, lab.Path("docs/runbooks.md")), readDocument(t, filepath.Join(dir, "alerts.test.yaml"))
	for _, alert := range spec.Groups[0].Rules {
		assert.Equal(t, runbooks+"#"+strings.ToLower(alert.Alert), alert.Annotations["runbook_url"])
		assert.True(t, strings.Contains(manual, "\n## "+alert.Alert+"\n"), "%s has no runbook", alert.Alert)
		assert.True(t, strings.Contains(cases, alert.Alert), "no case makes %s fire", alert.Alert)
	}
}
