package exclusive

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

func TestPrunerDeletesNothingWhenItCannotListPackages(t *testing.T) {
	lab.Use(t, lab.Install{})
	cli.ReferToAnArchive(t)
	c := cli.ForArchives(t, lab.Static(t))
	failures := func() int {
		return strings.Count(lab.Log(t, lab.ComponentPod(t, "storagesvc"), lab.Sidecar), "listing Packages: ")
	}
	waitFailures := func(more int) {
		want := failures() + more
		lab.Eventually(t, "failed rounds", func() error {
			if got := failures(); got < want {
				return fmt.Errorf("%d of %d", got, want)
			}
			return nil
		})
	}

	restore := revokePackages(t)
	waitFailures(1)
	orphan := c.UploadOrphan()
	waitFailures(5) // twice the grace period
	assert.Contains(t, c.Run("archive", "list"), orphan)

	restore()
	c.WaitPruned(orphan)
	lab.Settle(t)
}

// revokePackages takes the storage service's cluster-wide rights on Packages away.
func revokePackages(t *testing.T) (restore func()) {
	t.Helper()
	roles := lab.Kube.RbacV1().ClusterRoles()
	role, err := roles.Get(t.Context(), "nswatcher-storagesvc", metav1.GetOptions{})
	require.NoError(t, err)
	setRules := func(rules []rbacv1.PolicyRule) {
		changed := role.DeepCopy()
		changed.ResourceVersion, changed.Rules = "", rules
		_, err := roles.Update(context.Background(), changed, metav1.UpdateOptions{FieldManager: "helm"})
		require.NoError(t, err)
	}
	restore = func() { setRules(role.Rules) }
	t.Cleanup(restore)
	setRules(slices.DeleteFunc(slices.Clone(role.Rules), func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "packages") }))
	return restore
}
