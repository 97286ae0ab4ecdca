package provisioner

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

const (
	home   = "fission"
	tenant = "team"
)

var installed = []fission.Component{fission.Executor, fission.Router, fission.KubeWatcher}

type fixture struct {
	*Provisioner
	t       *testing.T
	client  *fake.Clientset
	ns      *corev1.Namespace
	events  *record.FakeRecorder
	changes atomic.Int32
}

// inBubble runs a test on a fake clock, so that retries take no time and synctest.Wait lets the watches catch up.
func inBubble(t *testing.T, test func(*fixture), objects ...runtime.Object) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, client: fake.NewSimpleClientset(objects...), events: record.NewFakeRecorder(100),
			ns: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tenant}}}
		f.answerReviews(func() bool { return true })
		f.configure(settings.Accounts{})
		test(f)
	})
}

func (f *fixture) configure(accounts settings.Accounts) {
	f.Provisioner = New(f.client, Options{FissionNamespace: home, Accounts: accounts,
		Reporter: report.Reporter{Recorder: f.events}, Changed: func(string) { f.changes.Add(1) }})
}

func (f *fixture) watch() {
	var running sync.WaitGroup
	for _, source := range f.Mirrors() {
		running.Go(func() { source.Run(f.t.Context()) })
	}
	f.t.Cleanup(running.Wait)
	synctest.Wait()
}

func (f *fixture) answerReviews(allowed func() bool) {
	f.client.PrependReactor("create", "localsubjectaccessreviews", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, &authorizationv1.LocalSubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: allowed()}}, nil
	})
}

func (f *fixture) ensure() Result {
	f.t.Helper()
	synctest.Wait()
	f.client.ClearActions()
	result, err := f.Ensure(f.t.Context(), f.ns, installed)
	require.NoError(f.t, err)
	f.ns.Status.Conditions = []condition.Condition{condition.True(condition.Provisioned, "Provisioned", "")}
	synctest.Wait()
	require.True(f.t, f.InPlace(f.ns, installed))
	return result
}

// count gives the number of writes and of reviews since the last ensure began.
func (f *fixture) count() (writes, reviews int) {
	for _, action := range f.client.Actions() {
		if action.GetResource().Resource == "localsubjectaccessreviews" {
			reviews++
		} else if slices.Contains([]string{"create", "update", "delete"}, action.GetVerb()) {
			writes++
		}
	}
	return writes, reviews
}

func (f *fixture) reasons() []string {
	var reasons []string
	for len(f.events.Events) > 0 {
		reasons = append(reasons, strings.Fields(<-f.events.Events)[1])
	}
	return reasons
}

func (f *fixture) fetcher() *corev1.ServiceAccount {
	f.t.Helper()
	account, err := f.client.CoreV1().ServiceAccounts(tenant).Get(f.t.Context(), names.FetcherAccount, metav1.GetOptions{})
	require.NoError(f.t, err)
	return account
}

func (f *fixture) role() *rbacv1.Role {
	f.t.Helper()
	role, err := f.client.RbacV1().Roles(tenant).Get(f.t.Context(), "nswatcher-fetcher", metav1.GetOptions{})
	require.NoError(f.t, err)
	return role
}

func (f *fixture) binding() *rbacv1.RoleBinding {
	f.t.Helper()
	binding, err := f.client.RbacV1().RoleBindings(tenant).Get(f.t.Context(), "nswatcher-fetcher", metav1.GetOptions{})
	require.NoError(f.t, err)
	return binding
}

// store writes an object as someone else would.
func (f *fixture) store(object runtime.Object) {
	f.t.Helper()
	var err error
	switch o := object.(type) {
	case *corev1.ServiceAccount:
		_, err = f.client.CoreV1().ServiceAccounts(tenant).Update(f.t.Context(), o, metav1.UpdateOptions{})
	case *rbacv1.Role:
		_, err = f.client.RbacV1().Roles(tenant).Update(f.t.Context(), o, metav1.UpdateOptions{})
	case *rbacv1.RoleBinding:
		_, err = f.client.RbacV1().RoleBindings(tenant).Update(f.t.Context(), o, metav1.UpdateOptions{})
	}
	require.NoError(f.t, err)
	synctest.Wait()
}
