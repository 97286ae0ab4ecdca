package shared

import (
	"testing"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

func TestRoutingKeepsAFunctionsLimits(t *testing.T) {
	lab.Parallel(t)
	for name, namespace := range map[string]func(testing.TB) *lab.Namespace{"static": lab.Static, "managed": lab.Managed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			routing.CheckLimits(t, namespace(t), []string{lab.RouterURL("")})
		})
	}
}
