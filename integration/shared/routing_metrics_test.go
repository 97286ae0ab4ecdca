package shared

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

func TestRoutingExportsFissionsMetrics(t *testing.T) {
	lab.Parallel(t)
	pair := routing.NewPair(t, lab.Reply)
	pair.Trigger(t, fv1.HTTPTriggerSpec{RelativeURL: pair.Base + "/users/{name}"})
	pair.Trigger(t, fv1.HTTPTriggerSpec{Prefix: new(pair.Base + "/files")})
	pair.WaitServed(t, "")
	for _, request := range []string{
		"GET BASE", "GET BASE", "POST BASE?status=201", "GET BASE?status=302", "GET BASE?status=404", "GET BASE?status=503", "PUT BASE",
		"GET BASE/users/ann", "GET BASE/users/bob", "GET BASE/files", "GET BASE/files/a", "GET BASE/missing",
		"PATCH /fission-functionBASE", "GET /fission-functionBASE/a?status=500",
	} {
		pair.Compare(t, strings.Replace(request, "BASE", pair.Base, 1))
	}

	url := "http://" + lab.ComponentPod(t, "router").Status.PodIP + ":8080/metrics"
	counted := fmt.Sprintf(`fission_function_calls_total{code="200",function_name=%q,function_namespace="NS",method="GET",path=%q} 2`, pair.Name, pair.Base)
	lab.Eventually(t, "the same series from the bridge, for both namespaces", func() error {
		scrape, err := lab.Fetch(url)
		require.NoError(t, err)
		stock := routingSeries(scrape.Body, pair.Static.Name, pair.Name, false)
		for _, ns := range pair.Namespaces(t) {
			if bridged := routingSeries(scrape.Body, ns.Name, pair.Name, true); !slices.Contains(stock, counted) || !slices.Equal(stock, bridged) {
				return fmt.Errorf("of %d series, only stock Fission has\n%s\nand only the bridge has, for %s,\n%s",
					len(stock), routingOnlyIn(stock, bridged), ns.Name, routingOnlyIn(bridged, stock))
			}
		}
		return nil
	})
}

var (
	routingShardLabel = regexp.MustCompile(`,shard="[^"]*"`)
	routingTiming     = regexp.MustCompile(`^(\w+_seconds(_sum)?\{.*\}) \S+$`)
)

// routingSeries lists the samples about a function, less their timings and the label that marks them as the bridge's.
// It leaves out the trigger of routing.Pair.waitServed, which is called an unknown number of times.
func routingSeries(scrape, namespace, function string, ofBridge bool) []string {
	var series []string
	for line := range strings.SplitSeq(scrape, "\n") {
		if strings.Contains(line, function) && strings.Contains(line, namespace) && !strings.Contains(line, "/last-") && routingShardLabel.MatchString(line) == ofBridge {
			line = routingTiming.ReplaceAllString(routingShardLabel.ReplaceAllString(line, ""), "$1")
			series = append(series, strings.ReplaceAll(line, namespace, "NS"))
		}
	}
	slices.Sort(series)
	return series
}

func routingOnlyIn(these, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(these), func(line string) bool { return slices.Contains(others, line) }), "\n")
}
