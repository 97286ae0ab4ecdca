package shared

import (
	"fmt"
	"net/http"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

func TestRoutingKeepsAFunctionsLimits(t *testing.T) {
	routingInBothKinds(t, func(t *testing.T, ns *lab.Namespace) { routing.CheckLimits(t, ns, []string{lab.RouterURL("")}) })
}

func TestRoutingLimitsATenantsRateAndCountsItsUsage(t *testing.T) {
	lab.Parallel(t)
	const rate = "nswatcher.fission.io/max-calls-per-second"
	ns := lab.Managed(t)
	function := ns.Serve(lab.Function{Code: lab.Sleep, Executor: fv1.ExecutorTypeContainer})
	ns.Annotate(rate, "1")
	lab.Eventually(t, "a call beyond the rate", func() error {
		lab.Get(t, function.Path)
		if refusal := lab.Get(t, function.Path); refusal.Status != http.StatusTooManyRequests || refusal.Header.Get("Retry-After") != "1" || routingCause(refusal) != "RateLimit" {
			return fmt.Errorf("HTTP %d %v", refusal.Status, refusal.Header)
		}
		return nil
	})
	lab.WaitServed(t, function.Path+"?for=2s", "slept")

	lab.WaitQuery(t, fmt.Sprintf(`sum(nswatcher_tenant_call_seconds_total{tenant=%q}) >= 2`, ns.Name))
	lab.WaitQuery(t, fmt.Sprintf(`sum(nswatcher_tenant_calls_total{tenant=%q,result="ok"}) == %d`, ns.Name, len(ns.Calls(function.Name))))
	lab.WaitQuery(t, fmt.Sprintf(`nswatcher_tenant_calls_total{tenant=%q,result="limited"} > 0`, ns.Name))
}
