package fissiontenant

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

func TestATenantIsReadyOnlyByWhatWasSaidOfItsPresentSpec(t *testing.T) {
	ready := func(generation int64) metav1.Condition {
		return metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, ObservedGeneration: generation}
	}
	failed := func(generation int64) metav1.Condition {
		return metav1.Condition{Type: "RBACProvisioned", Status: metav1.ConditionFalse, ObservedGeneration: generation}
	}
	for name, c := range map[string]struct {
		conditions   []metav1.Condition
		ready, fails bool
	}{
		"new":                       {nil, false, false},
		"ready":                     {[]metav1.Condition{ready(2)}, true, false},
		"woken, and not yet heard":  {[]metav1.Condition{ready(1)}, false, false},
		"failing after being ready": {[]metav1.Condition{ready(1), failed(2)}, false, true},
		"failing after a restart":   {[]metav1.Condition{ready(2), failed(2)}, false, true},
		"an unknown condition":      {[]metav1.Condition{ready(2), {Type: "WatchActive", Status: metav1.ConditionFalse, ObservedGeneration: 2}}, true, false},
		"an old failure":            {[]metav1.Condition{failed(1)}, false, false},
	} {
		subject := &fissionTenant{ObjectMeta: metav1.ObjectMeta{Generation: 2}, Status: tenantStatus{c.conditions}}
		assert.Equal(t, c.ready, subject.isReady(), name)
		assert.Equal(t, c.fails, subject.failure() != nil, name)
	}
}

func TestTheTenantOfAnEarlierNamespaceIsGoing(t *testing.T) {
	subject := &fissionTenant{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: "Namespace", Name: "a", UID: "first"}}}}

	assert.False(t, subject.isBeingDeleted(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "first"}}))
	assert.True(t, subject.isBeingDeleted(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "second"}}))
}

func TestARestoredTenantWasNotMadeForTheNamespace(t *testing.T) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "second"}}
	ownedBy := func(owners ...metav1.OwnerReference) *fissionTenant {
		return &fissionTenant{ObjectMeta: metav1.ObjectMeta{Name: "a", OwnerReferences: owners}}
	}

	assert.True(t, ownedBy(metav1.OwnerReference{Name: "a", UID: "second"}).isMadeFor(namespace))
	assert.False(t, ownedBy(metav1.OwnerReference{Name: "a", UID: "first"}).isMadeFor(namespace))
	assert.False(t, ownedBy().isMadeFor(namespace))
}

func TestABindingIsJudgedByWhatItGrants(t *testing.T) {
	wanted := fission.TenantBinding{Name: "b", ClusterRole: "role", ServiceAccount: "account", IsComponent: true}
	for name, c := range map[string]struct {
		change func(*rbacv1.RoleBinding)
		met    bool
	}{
		"untouched":        {func(*rbacv1.RoleBinding) {}, true},
		"one more subject": {func(b *rbacv1.RoleBinding) { b.Subjects = append(b.Subjects, rbacv1.Subject{Name: "x"}) }, true},
		"another account":  {func(b *rbacv1.RoleBinding) { b.Subjects[0].Namespace = "tenant" }, false},
		"another role":     {func(b *rbacv1.RoleBinding) { b.RoleRef.Kind = "Role" }, false},
		"no label":         {func(b *rbacv1.RoleBinding) { b.Labels = nil }, false},
	} {
		found := &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Labels: map[string]string{names.ManagedByLabel: controllerName}},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "role"},
			Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Name: "account", Namespace: "fission"}},
		}
		c.change(found)
		assert.Equal(t, c.met, bindingMatches(wanted, found, "fission"), name)
	}
}

func TestWakingChangesTheSpecAndNotItsMeaning(t *testing.T) {
	patches := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		patches <- string(body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion": "fission.io/v1", "kind": "FissionTenant"}`)
	}))
	defer server.Close()
	client, err := newTenantClient(&rest.Config{Host: server.URL})
	require.NoError(t, err)

	for before, after := range map[string]string{"": `"a"`, "a": "null"} {
		_, err := client.triggerReconcile(t.Context(), &fissionTenant{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1"}, Spec: tenantSpec{"a", before}})
		require.NoError(t, err)
		assert.JSONEq(t, `{
			"metadata": {"uid": "1", "labels": {"app.kubernetes.io/managed-by": "nswatcher"}, "annotations": {"nswatcher.fission.io/owned": "true"}},
			"spec": {"functionNamespace": `+after+`}
		}`, <-patches)
	}
}

func TestWaitingInLineIsNoFault(t *testing.T) {
	for name, c := range map[string]struct {
		// others is when the tenants that become ready meanwhile were created.
		others time.Duration
		served bool
	}{"behind earlier tenants": {-time.Second, true}, "passed over by later ones": {time.Second, false}} {
		synctest.Test(t, func(t *testing.T) {
			b, began := &Backend{}, time.Now()
			served := b.awaitWhileProgressing(t.Context(), func() bool {
				b.progress.Store(&progress{at: time.Now(), created: began.Add(c.others)})
				return time.Since(began) > time.Minute
			})
			assert.Equal(t, c.served, served, name)
		})
	}
}
