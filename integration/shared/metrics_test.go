package shared

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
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

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/manifest"
)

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
		ns.AddQuietWatchTrigger()
		ns.WaitEvent("ShardStarted", "kubewatcher")
		failing = ns.Deploy(lab.Function{Code: lab.Fail, Executor: fv1.ExecutorTypeNewdeploy})
		lab.Eventually(t, "the function's own 500", func() error { return lab.Answers(failing.Path, 500, "") })
		waitScraped(t)
	}

	t.Run("every query of ours has data", func(t *testing.T) {
		dashboards := manifest.RenderMonitoring[corev1.ConfigMap](t, "dashboards")
		require.Len(t, dashboards.Data, 3)
		for _, dashboard := range dashboards.Data {
			queries := dashboardQueries(t, dashboard, "$__rate_interval", "5m", "$__range", "1h", "$slow", "1ms", "$tenant", ns.Name)
			// This test builds nothing. integration/chart runs that query.
			waitForData(t, slices.DeleteFunc(queries, func(q dashboardQuery) bool { return strings.Contains(q.Expr, "_build_seconds") }))
		}
	})

	t.Run("Fission's dashboard and canary queries see a managed namespace", func(t *testing.T) {
		dashboard := lab.ReadFile(t, filepath.Join(lab.FissionChart("1.22"), "dashboards/fission-user-dashboard.json"))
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
		monitor := manifest.RenderMonitoring[struct {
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
		manual := lab.ReadFile(t, lab.Path("docs/reference/observability.md"))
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
		for _, name := range regexp.MustCompile(`nswatcher_\w+`).FindAllString(lab.ReadFile(t, lab.Path("charts/nswatcher/files/alerts.yaml")), -1) {
			assert.True(t, seen[suffix.ReplaceAllString(name, "")], "an alert reads %s, which nothing exports", name)
		}
	})
}
