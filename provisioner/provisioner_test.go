package provisioner

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/provisioner/contract"
)

func TestSecondRunWritesNothingThoughTheWatchLags(t *testing.T) {
	inBubble(t, func(f *fixture) {
		require.False(f.t, f.InPlace(f.ns, installed))
		result := f.ensure()
		writes, reviews := f.count()
		assert.Equal(f.t, []int{8, 4}, []int{writes, reviews})
		assert.Len(f.t, result.Created, 8)
		assert.Equal(f.t, []string{names.FetcherAccount, names.BuilderAccount}, result.NewAccounts)
		assert.Equal(f.t, []string{reasons.ComponentsBound, reasons.AccountsEnsured}, f.reasons())

		assert.Zero(f.t, f.ensure())
		writes, _ = f.count()
		assert.Zero(f.t, writes)
		assert.Empty(f.t, f.reasons())

		f.configure(settings.Accounts{})
		f.watch()
		assert.True(f.t, f.InPlace(f.ns, installed), "after a restart")
		assert.False(f.t, f.InPlace(f.ns, fission.Components), "with more components")
		assert.Zero(f.t, f.changes.Load())
	})
}

func TestALaterBindingIsNoRepair(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.watch()
		f.ensure()
		f.reasons()
		require.False(f.t, f.HasBound(tenant, fission.KEDA))

		result, err := f.Ensure(f.t.Context(), f.ns, []fission.Component{fission.KEDA})
		require.NoError(f.t, err)
		assert.Equal(f.t, Result{Created: []string{"RoleBinding/nswatcher-keda"}}, result)
		assert.Equal(f.t, []string{reasons.ComponentsBound}, f.reasons())
		assert.True(f.t, f.HasBound(tenant, fission.KEDA))
	})
}

func TestDriftIsRepaired(t *testing.T) {
	for name, edit := range map[string]func(*rbacv1.Role, *rbacv1.RoleBinding){
		"stripped label":      func(role *rbacv1.Role, _ *rbacv1.RoleBinding) { delete(role.Labels, names.ManagedByLabel) },
		"stripped annotation": func(role *rbacv1.Role, _ *rbacv1.RoleBinding) { role.Annotations = nil },
		"narrower rules":      func(role *rbacv1.Role, _ *rbacv1.RoleBinding) { role.Rules = role.Rules[1:] },
		"wider rules":         func(role *rbacv1.Role, _ *rbacv1.RoleBinding) { role.Rules[0].Verbs = []string{"*"} },
		"no subject":          func(_ *rbacv1.Role, b *rbacv1.RoleBinding) { b.Subjects = nil },
		"another subject": func(_ *rbacv1.Role, b *rbacv1.RoleBinding) {
			b.Subjects = append(b.Subjects, rbacv1.Subject{Name: "x"})
		},
		"another roleRef": func(_ *rbacv1.Role, b *rbacv1.RoleBinding) { b.RoleRef.Name = "other" },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.watch()
				f.ensure()
				f.reasons()
				wantedRole, wantedBinding := f.role(), f.binding()
				wantedRole.Labels["team"], wantedBinding.Labels["team"] = "a", "a"
				role, binding := wantedRole.DeepCopy(), wantedBinding.DeepCopy()
				edit(role, binding)
				f.store(role)
				f.store(binding)
				require.EqualValues(f.t, 1, f.changes.Load())

				assert.Len(f.t, f.ensure().Repaired, 1)
				assert.Equal(f.t, []string{reasons.Repaired}, f.reasons())
				assert.Equal(f.t, wantedRole, f.role())
				assert.Equal(f.t, wantedBinding, f.binding())
				assert.Equal(f.t, name == "another roleRef", slices.ContainsFunc(f.client.Actions(), func(a clienttesting.Action) bool { return a.GetVerb() == "delete" }))
			})
		})
	}
}

func TestDeletedAccountIsNew(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.watch()
		f.ensure()
		require.NoError(f.t, f.client.CoreV1().ServiceAccounts(tenant).Delete(f.t.Context(), names.FetcherAccount, metav1.DeleteOptions{}))
		assert.Equal(f.t, Result{Repaired: []string{"ServiceAccount/fission-fetcher"}, NewAccounts: []string{names.FetcherAccount}}, f.ensure())
	})
}

func TestOthersAccountIsUsedAndLeftAlone(t *testing.T) {
	theirs := &corev1.ServiceAccount{
		ObjectMeta:       metav1.ObjectMeta{Namespace: tenant, Name: names.FetcherAccount, Annotations: map[string]string{"identity": "x"}},
		ImagePullSecrets: []corev1.LocalObjectReference{{Name: "theirs"}},
	}
	inBubble(t, func(f *fixture) {
		f.configure(settings.Accounts{ImagePullSecrets: []string{"ours"}})
		assert.Equal(f.t, []string{names.BuilderAccount}, f.ensure().NewAccounts)
		require.NoError(f.t, f.Remove(f.t.Context(), f.ns, false))
		assert.False(f.t, f.HasOurObjects(tenant))
		left, err := f.client.CoreV1().ServiceAccounts(tenant).List(f.t.Context(), metav1.ListOptions{})
		require.NoError(f.t, err)
		assert.Equal(f.t, []corev1.ServiceAccount{*theirs}, left.Items)
	}, theirs)
}

func TestOthersRoleThatDoesNotServeIsAConflict(t *testing.T) {
	theirs := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: "nswatcher-fetcher"}}
	inBubble(t, func(f *fixture) {
		f.watch()
		result, err := f.Ensure(f.t.Context(), f.ns, installed)
		assert.Equal(f.t, reasons.ObjectConflict, report.ReasonOf(err, ""))
		assert.Len(f.t, result.Created, 7)
		assert.Equal(f.t, theirs, f.role())

		theirs.Rules = contract.Delegates[0].Rules.PolicyRules()
		f.store(theirs)
		assert.Zero(f.t, f.ensure())
	}, theirs)
}

func TestValuesComeAndGoAroundOthersAdditions(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.configure(settings.Accounts{ImagePullSecrets: []string{"old"}, Annotations: map[string]string{"old": "1"}})
		f.ensure()
		account := f.fetcher()
		require.Equal(f.t, "1", account.Annotations["old"])
		account.Annotations["theirs"] = "2"
		account.ImagePullSecrets = append(account.ImagePullSecrets, corev1.LocalObjectReference{Name: "theirs"})
		f.store(account)

		f.configure(settings.Accounts{ImagePullSecrets: []string{"new"}})
		f.ensure()
		assert.Equal(f.t, []corev1.LocalObjectReference{{Name: "theirs"}, {Name: "new"}}, f.fetcher().ImagePullSecrets)
		assert.NotContains(f.t, f.fetcher().Annotations, "old")

		require.NoError(f.t, f.Remove(f.t.Context(), f.ns, false))
		assert.Equal(f.t, []corev1.LocalObjectReference{{Name: "theirs"}}, f.fetcher().ImagePullSecrets)
		assert.Equal(f.t, map[string]string{"theirs": "2"}, f.fetcher().Annotations)
		assert.Empty(f.t, f.fetcher().Labels)
		assert.Zero(f.t, f.AccountCreated(tenant, names.BuilderAccount), "nobody added to the builder's, so it went")
	})
}

func TestKeptAccountsKeepTheirPullSecrets(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.configure(settings.Accounts{ImagePullSecrets: []string{"ours"}})
		f.ensure()
		require.NoError(f.t, f.Remove(f.t.Context(), f.ns, true))
		assert.False(f.t, f.HasOurObjects(tenant))
		assert.Len(f.t, f.fetcher().ImagePullSecrets, 1)
	})
}

func forbidden(text string) *apierrors.StatusError {
	return apierrors.NewForbidden(corev1.Resource("serviceaccounts"), "", errors.New(text))
}

func (f *fixture) refuseAccounts(err error) *atomic.Int32 {
	var tries atomic.Int32
	f.client.PrependReactor("create", "serviceaccounts", func(clienttesting.Action) (bool, runtime.Object, error) {
		tries.Add(1)
		return true, nil, err
	})
	return &tries
}

func TestRefusalsCarryTheRealReason(t *testing.T) {
	for reason, c := range map[string]struct {
		err     error
		retried bool
	}{
		reasons.QuotaExceeded:   {err: forbidden("exceeded quota: small")},
		reasons.AdmissionDenied: {err: forbidden(`admission webhook "strict" denied the request`)},
		reasons.WebhookFailed:   {err: apierrors.NewInternalError(errors.New(`failed calling webhook "slow": context deadline exceeded`))},
		reasons.MissingRight:    {err: forbidden(`User "executor" cannot create resource`), retried: true},
		reasons.APIError:        {err: apierrors.NewServiceUnavailable("away")},
	} {
		inBubble(t, func(f *fixture) {
			tries := f.refuseAccounts(c.err)
			_, err := f.Ensure(f.t.Context(), f.ns, installed)
			require.ErrorContains(f.t, err, c.err.Error())
			assert.Equal(f.t, reason, report.ReasonOf(err, ""))
			assert.Equal(f.t, c.retried, int(tries.Load()) > len(contract.Delegates), reason)
		})
	}
}

func TestVanishingNamespaceIsNoFailure(t *testing.T) {
	terminating := forbidden("being terminated")
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	for _, refusal := range []error{terminating, apierrors.NewNotFound(corev1.Resource("namespaces"), tenant)} {
		inBubble(t, func(f *fixture) {
			f.refuseAccounts(refusal)
			result, err := f.Ensure(f.t.Context(), f.ns, installed)
			require.NoError(f.t, err)
			assert.True(f.t, result.Terminating)
		})
	}
}

func TestVerificationWaitsBriefly(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var asked atomic.Int32
		f.answerReviews(func() bool { return asked.Add(1) > 10 })
		f.ensure()

		f.answerReviews(func() bool { return false })
		_, err := f.Ensure(f.t.Context(), f.ns, installed)
		assert.Equal(f.t, reasons.BindingNotInForce, report.ReasonOf(err, ""))
	})
}

func TestBindingWaitsForItsRole(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var refused atomic.Bool
		f.client.PrependReactor("create", "rolebindings", func(action clienttesting.Action) (bool, runtime.Object, error) {
			role := action.(clienttesting.CreateAction).GetObject().(*rbacv1.RoleBinding).RoleRef
			return role.Kind == "Role" && !refused.Swap(true), nil, apierrors.NewNotFound(rbacv1.Resource("roles"), role.Name)
		})
		assert.Len(f.t, f.ensure().Created, 8)
		assert.True(f.t, refused.Load())
	})
}

func TestTheTimersRetiredBindingIsRemovedUnlessItIsSomeoneElses(t *testing.T) {
	for _, isOurs := range []bool{true, false} {
		inBubble(t, func(f *fixture) {
			f.ns.UID = "uid"
			f.watch()
			f.ensure()
			retired := &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "nswatcher-timer"}}
			f.shapeFor(fission.Timer).conform(retired)
			changes := f.changes.Load()
			if isOurs {
				mark(retired, f.ns)
			}
			bindings := f.client.RbacV1().RoleBindings(tenant)
			_, err := bindings.Create(f.t.Context(), retired, metav1.CreateOptions{})
			require.NoError(f.t, err)
			synctest.Wait()
			assert.Equal(f.t, !isOurs, f.InPlace(f.ns, installed))
			if isOurs {
				assert.Greater(f.t, f.changes.Load(), changes)
			}

			assert.Zero(f.t, f.ensure(), "it is no repair")
			_, err = bindings.Get(f.t.Context(), retired.Name, metav1.GetOptions{})
			assert.Equal(f.t, isOurs, err != nil)
		})
	}
}
