package provisioner

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/report"
	"nswatcher/provisioner/contract"
)

// inTenant starts with a provisioned namespace whose UID is "here".
func inTenant(t *testing.T, test func(*fixture)) {
	t.Helper()
	inBubble(t, func(f *fixture) {
		f.ns.UID = "here"
		f.watch()
		f.ensure()
		f.reasons()
		require.False(f.t, f.NeedsClaim(f.ns))
		f.client.ClearActions()
		test(f)
	})
}

// claim returns the number of writes that Claim made.
func (f *fixture) claim() int {
	f.t.Helper()
	f.client.ClearActions()
	require.NoError(f.t, f.Claim(f.t.Context(), f.ns))
	synctest.Wait()
	writes, _ := f.count()
	return writes
}

func TestAnObjectWithoutAUIDServesAndIsClaimedOnce(t *testing.T) {
	inTenant(t, func(f *fixture) {
		wanted, old := f.fetcher(), f.fetcher()
		old.Annotations = map[string]string{"nswatcher.fission.io/owned": "true"}
		f.store(old)
		assert.EqualValues(f.t, 1, f.changes.Load())
		assert.True(f.t, f.InPlace(f.ns, installed))

		assert.Equal(f.t, 1, f.claim())
		assert.Equal(f.t, wanted.Annotations, f.fetcher().Annotations)
		assert.Zero(f.t, f.claim())
		assert.Empty(f.t, f.reasons())
	})
}

func TestASuccessorOwnsNothingOfItsPredecessorUntilItIsClaimed(t *testing.T) {
	inTenant(t, func(f *fixture) {
		require.True(f.t, f.HasOwnObjects(f.ns))
		f.ns.UID = "successor"
		assert.False(f.t, f.HasOwnObjects(f.ns))
		require.NoError(f.t, f.Remove(f.t.Context(), f.ns, false))
		writes, _ := f.count()
		assert.Zero(f.t, writes, "copies are not ours to remove")

		assert.Equal(f.t, 8, f.claim())
		assert.True(f.t, f.HasOwnObjects(f.ns))
		require.NoError(f.t, f.Remove(f.t.Context(), f.ns, false))
		assert.False(f.t, f.HasOurObjects(tenant))
	})
}

func TestACopyThatKeepsComingBackIsUsedIfItFits(t *testing.T) {
	inTenant(t, func(f *fixture) {
		writes := 0
		for range 10 {
			role := f.role()
			role.Annotations[names.NamespaceUIDAnnotation] = "elsewhere"
			f.store(role)
			writes += f.claim()
		}
		assert.Equal(f.t, maxClaims, writes)
		assert.True(f.t, f.InPlace(f.ns, installed))
		f.Forget(tenant)
		assert.True(f.t, f.NeedsClaim(f.ns))
	})
}

func TestACopyThatKeepsComingBackIsAConflictIfItDoesNotFit(t *testing.T) {
	inTenant(t, func(f *fixture) {
		copyBinding := func() {
			binding := f.binding()
			binding.Annotations[names.NamespaceUIDAnnotation], binding.Subjects[0].Namespace = "elsewhere", "source"
			f.store(binding)
		}
		for range maxClaims {
			copyBinding()
			f.ensure()
			require.Equal(f.t, tenant, f.binding().Subjects[0].Namespace)
		}
		copyBinding()
		_, err := f.Ensure(f.t.Context(), f.ns, installed)
		assert.Equal(f.t, reasons.ObjectConflict, report.ReasonOf(err, ""))
		assert.Equal(f.t, "source", f.binding().Subjects[0].Namespace)
	})
}

func TestARefusedClaimIsGivenUp(t *testing.T) {
	inTenant(t, func(f *fixture) {
		f.ns.UID = "successor"
		f.client.PrependReactor("update", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, forbidden(`admission webhook "copier" denied the request`)
		})
		for range maxClaims {
			require.Error(f.t, f.Claim(f.t.Context(), f.ns))
		}
		assert.Zero(f.t, f.claim())
		assert.True(f.t, f.InPlace(f.ns, installed))
	})
}

func TestWhichBindingsLeak(t *testing.T) {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tenant, UID: "here"}}
	for name, c := range map[string]struct {
		uid, subject                       string
		unmarked, labelled, leaving, leaks bool
	}{
		"our own, before a first condition":   {uid: "here", subject: tenant},
		"someone else's":                      {unmarked: true, subject: "source"},
		"a copy without the label":            {uid: "elsewhere", subject: tenant, leaks: true},
		"no UID and no label":                 {subject: tenant, leaks: true},
		"no UID while leaving":                {subject: tenant, leaving: true},
		"a copy while leaving":                {uid: "elsewhere", subject: tenant, leaving: true, leaks: true},
		"a copy that fits a tenant":           {uid: "elsewhere", subject: tenant, labelled: true},
		"a copy for another tenant's account": {uid: "elsewhere", subject: "source", labelled: true, leaks: true},
	} {
		binding := &rbacv1.RoleBinding{RoleRef: rbacv1.RoleRef{Kind: "Role"}, Subjects: []rbacv1.Subject{contract.Account{Namespace: c.subject}.Subject()}}
		if !c.unmarked {
			binding.Annotations = map[string]string{names.OwnedAnnotation: "true", names.NamespaceUIDAnnotation: c.uid}
		}
		assert.Equal(t, c.leaks, IsLeakingCopy(binding, ns, c.labelled, c.leaving), name)
	}
}
