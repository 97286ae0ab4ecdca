package exclusive

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
)

func TestCheckFixHealsTheFiveHoles(t *testing.T) {
	lab.Use(t, lab.Install{})
	t.Cleanup(func() { checkWaitClean(t) })
	roles, neighbour := check.Roles(t), lab.Managed(t)
	before := lab.Snapshot(t, lab.FissionNamespace(), "")

	var revoked []string
	for _, role := range roles {
		revoked = append(revoked, role.Revoke(t, func(right check.Right) bool {
			resource, verb := right.Rule.Resources[0], right.Rule.Verbs[0]
			seesNamespaces := resource == "namespaces" && verb != "get"
			creates := verb == "create" && slices.Contains([]string{"serviceaccounts", "roles", "rolebindings", "events", "localsubjectaccessreviews"}, resource)
			return (role.Account == "fission-executor" && (seesNamespaces || creates)) || (role.Account == "fission-router" && seesNamespaces)
		})...)
	}
	require.Len(t, revoked, 9)
	report := check.WaitHoles(t, revoked...)
	assert.Equal(t, 1, report.ExitCode)
	delegation := report.One(t, "delegation", "fail", "create events")
	assert.Contains(t, delegation.Symptom, "attempting to grant RBAC permissions not currently held")
	assert.Contains(t, delegation.Cure, "--fix")
	assert.Contains(t, report.One(t, "rights", "fail", "fission-router may not watch namespaces").Symptom, "404")
	assert.Contains(t, report.One(t, "rights", "fail", "create serviceaccounts").Symptom, `serviceaccount "fission-fetcher" not found`)

	ns := lab.NewNamespace(t)
	ns.Label()
	endpoint := ns.Deploy(lab.Function{})
	assert.Contains(t, neighbour.WaitCondition("FissionSidecars", corev1.ConditionFalse, "").Message, "may not", "the sidecars notice by themselves")
	assert.NotEqual(t, corev1.ConditionTrue, ns.Condition(lab.Ready).Status)

	manifest := lab.Run(t, "nswatcher", "check", "--fix")
	check.WaitHoles(t, revoked...) // --fix has changed nothing.
	lab.Command{Args: []string{"kubectl", "apply", "-f", "-"}, Stdin: manifest}.Run(t)

	ns.WaitReady()
	neighbour.WaitReady()
	lab.WaitServed(t, endpoint.Path, endpoint.Code)
	checkWaitClean(t)
	assert.Empty(t, lab.Run(t, "nswatcher", "check", "--fix"))
	assert.Equal(t, before, lab.Snapshot(t, lab.FissionNamespace(), ""), "no pod was replaced or restarted")
}

// checkWaitClean also waits until no sidecar reports a fault any more.
func checkWaitClean(t *testing.T) {
	t.Helper()
	lab.Eventually(t, "check to pass", func() error {
		if report := check.Run(t); report.ExitCode != 0 || len(report.Find("sidecar", "warn")) > 0 {
			return fmt.Errorf("it says %+v", slices.Concat(report.Find("", "fail"), report.Find("", "unknown"), report.Find("sidecar", "warn")))
		}
		return nil
	})
}
