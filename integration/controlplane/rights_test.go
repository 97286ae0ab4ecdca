package controlplane

import (
	"maps"
	"math/bits"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
)

// Each round revokes the permissions whose numbers have one bit set, or clear. So for any two permissions
// of an account, check must once name the first while the second is in place, in a few rounds instead of a hundred.
func TestCheckNamesEachSingleRight(t *testing.T) {
	lab.Use(t, lab.Install{})
	roles := check.Roles(t)
	numbers, counts := map[string]uint{}, map[string]uint{}
	for _, role := range roles {
		for _, right := range slices.DeleteFunc(role.Rights(), check.Right.IsUnused) {
			if _, seen := numbers[right.String()]; !seen {
				numbers[right.String()] = counts[role.Account]
				counts[role.Account]++
			}
		}
	}
	check.WaitHoles(t)
	for round := range 2 * bits.Len(slices.Max(slices.Collect(maps.Values(counts)))-1) {
		var revoked []string
		for _, role := range roles {
			gone := role.Revoke(t, func(right check.Right) bool {
				number, used := numbers[right.String()]
				return used && int(number>>(round/2))&1 == round%2
			})
			if len(gone) == 0 {
				role.Write(t, role.Rules)
			}
			revoked = append(revoked, gone...)
		}
		assert.Equal(t, 1, check.WaitHoles(t, revoked...).ExitCode, revoked)
	}
	for _, role := range roles {
		role.Write(t, role.Rules)
	}

	live, err := lab.Kube.RbacV1().ClusterRoles().Get(t.Context(), "nswatcher-injector", metav1.GetOptions{})
	require.NoError(t, err)
	injector := &check.Role{Account: live.Name, Name: live.Name, Scope: "cluster", Rules: live.Rules}
	defer injector.Write(t, live.Rules)
	check.WaitHoles(t, injector.Revoke(t, func(check.Right) bool { return true })...)

	assert.Greater(t, len(numbers), 200)
}
