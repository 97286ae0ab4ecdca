package lab

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Revoke drops the rules of a ClusterRole that grant a verb on a resource, until restore or the test's end.
func Revoke(t testing.TB, clusterRole, resource, verb string) (restore func()) {
	t.Helper()
	roles := Kube.RbacV1().ClusterRoles()
	role, err := roles.Get(background, clusterRole, metav1.GetOptions{})
	require.NoError(t, err)
	whole := role.DeepCopy()
	whole.ResourceVersion = ""
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Resources, resource) && slices.Contains(rule.Verbs, verb)
	})
	require.Less(t, len(role.Rules), len(whole.Rules))
	byHelm := metav1.UpdateOptions{FieldManager: "helm"}
	_, err = roles.Update(background, role, byHelm)
	require.NoError(t, err)
	restore = func() {
		_, err := roles.Update(background, whole, byHelm)
		require.NoError(t, err)
	}
	t.Cleanup(restore)
	return restore
}
