package controlplane

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
)

// Each account loses one right at a time. The accounts go side by side, which takes a third of the runs.
func TestCheckNamesEachSingleRight(t *testing.T) {
	lab.Use(t, lab.Install{})
	untried := map[string][]check.Right{}
	for _, role := range check.Roles(t) {
		untried[role.Account] = append(untried[role.Account], slices.DeleteFunc(role.Rights(), check.Right.IsUnused)...)
	}
	check.WaitHoles(t)

	tried := 0
	for len(untried) > 0 {
		var revoked []string
		var finished []*check.Role
		for account, rights := range untried {
			right, rest := rights[0], rights[1:]
			revoked = append(revoked, right.Role.Revoke(t, func(other check.Right) bool { return reflect.DeepEqual(other.Rule, right.Rule) })...)
			if untried[account] = rest; len(rest) == 0 {
				delete(untried, account)
			}
			if len(rest) == 0 || rest[0].Role != right.Role {
				finished = append(finished, right.Role)
			}
		}
		assert.Equal(t, 1, check.WaitHoles(t, revoked...).ExitCode, revoked)
		tried += len(revoked)
		for _, role := range finished {
			role.Write(t, role.Rules)
		}
	}

	live, err := lab.Kube.RbacV1().ClusterRoles().Get(t.Context(), "nswatcher-injector", metav1.GetOptions{})
	require.NoError(t, err)
	injector := &check.Role{Account: live.Name, Name: live.Name, Scope: "cluster", Rules: live.Rules}
	defer injector.Write(t, live.Rules)
	check.WaitHoles(t, injector.Revoke(t, func(check.Right) bool { return true })...)

	t.Logf("took away %d rights in turn", tried)
	assert.Greater(t, tried, 200)
}
