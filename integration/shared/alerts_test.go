package shared

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

var (
	alertSelector = regexp.MustCompile(`\b(nswatcher_\w+|up)\b(?:\{([^}]*)\})?`)
	alertChoice   = regexp.MustCompile(`(\w+)=~"([\w|]+)"`)
	alertLabels   = regexp.MustCompile(`by \(([^)]+)\)|\$labels\.(\w+)`)
)

func TestEachAlertReadsSeriesThatTheProductExports(t *testing.T) {
	lab.Parallel(t)
	// Some series exist only for a namespace that is blocked, or that has been called.
	blockOnboarding(t)
	routing.Serve(lab.Managed(t))

	for name, alert := range lab.Alerts(t) {
		selectors := alertSelector.FindAllStringSubmatch(alert.Expr, -1)
		require.NotEmpty(t, selectors, name)
		for _, selector := range selectors {
			lab.WaitQuery(t, selector[0])
			// nswatcher_tenant_blocked has a series only for the state that a namespace is in.
			if choice := alertChoice.FindStringSubmatch(selector[2]); choice != nil && selector[1] != "nswatcher_tenant_blocked" {
				for value := range strings.SplitSeq(choice[2], "|") {
					lab.WaitQuery(t, fmt.Sprintf("%s{%s=%q}", selector[1], choice[1], value))
				}
			}
		}
		series := lab.WaitQuery(t, selectors[0][0])[0].Metric
		// A description may end with the results of another query.
		ownText, _, _ := strings.Cut(alert.Annotations["description"], "{{- range")
		for _, used := range alertLabels.FindAllStringSubmatch(alert.Expr+ownText, -1) {
			for label := range strings.SplitSeq(used[1]+used[2], ", ") {
				assert.Contains(t, series, model.LabelName(label), name)
			}
		}
	}
}

func TestACallThatItsCallerLeftIsCountedAsAbandoned(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	function := ns.Serve(routing.Holder)
	count := func(result string) string {
		return fmt.Sprintf(`sum(nswatcher_tenant_calls_total{tenant=%q,result=%q})`, ns.Name, result)
	}
	routing.HoldCalls(t, ns, function, 3)()
	lab.WaitQuery(t, count("abandoned")+" == 3")
	assert.EqualValues(t, 1, lab.WaitQuery(t, count("ok"))[0].Value, "only the first call was answered")
}
