package controlplane

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/integration/lab"
)

func TestTheInjectorCreatesPodsOnlyAsDryRuns(t *testing.T) {
	lab.Parallel(t)
	pods := lab.As(t, lab.Account("fission", "nswatcher-injector")).Kube.CoreV1().Pods("fission")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "own"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "own", Image: lab.EnvImage}}}}

	_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(t, err)
	_, err = pods.Create(t.Context(), pod, metav1.CreateOptions{})
	require.ErrorContains(t, err, "only as dry runs")
}

// Writes are dry runs, which pass RBAC and admission as real ones do, so a fence that fails leaves nothing behind.
var (
	securityDryRun = []string{metav1.DryRunAll}
	securityCreate = metav1.CreateOptions{DryRun: securityDryRun}
	securityUpdate = metav1.UpdateOptions{DryRun: securityDryRun}
	securityDelete = metav1.DeleteOptions{DryRun: securityDryRun}
)

func securityAs(t *testing.T, component string) lab.Clients {
	t.Helper()
	return lab.As(t, lab.Account(lab.FissionNamespace(), "fission-"+component))
}

func securityMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{"app.kubernetes.io/managed-by": "nswatcher"}}
}

// securityBinding is the executor's own binding, as the provisioner makes it, after any edits.
func securityBinding(edits ...func(*rbacv1.RoleBinding)) *rbacv1.RoleBinding {
	binding := &rbacv1.RoleBinding{
		ObjectMeta: securityMeta("nswatcher-executor"),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "nswatcher-executor-tenant"},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: lab.FissionNamespace(), Name: "fission-executor"}},
	}
	for _, edit := range edits {
		edit(binding)
	}
	return binding
}

func securityRefused(t *testing.T, err error, because, what string) {
	t.Helper()
	if assert.Truef(t, apierrors.IsForbidden(err), "%s: got %v", what, err) {
		assert.ErrorContains(t, err, because, what)
	}
}

func TestSecurityExecutorGrantsOnlyTheContract(t *testing.T) {
	lab.Parallel(t)
	ctx, executor := t.Context(), securityAs(t, "executor").Kube
	managed, unlabelled := lab.Managed(t), lab.NewNamespace(t)
	bind := func(namespace string, edits ...func(*rbacv1.RoleBinding)) error {
		_, err := executor.RbacV1().RoleBindings(namespace).Create(ctx, securityBinding(edits...), securityCreate)
		return err
	}
	const notInContract = "of its contract"

	require.True(t, apierrors.IsAlreadyExists(bind(managed.Name)), "the real binding passes RBAC and admission")
	securityRefused(t, bind(unlabelled.Name), "only in namespaces labelled", "a binding in an unlabelled namespace")
	securityRefused(t, bind(unlabelled.Name, func(b *rbacv1.RoleBinding) { b.Labels = nil }), "only in namespaces labelled", "the same, unmarked")
	securityRefused(t, bind(lab.StaticNamespace, func(b *rbacv1.RoleBinding) { b.Labels, b.Name = nil, "other" }),
		"only in namespaces labelled", "the chart's role in a static namespace")
	for _, protected := range []string{"kube-system", lab.FissionNamespace()} {
		securityRefused(t, bind(protected), "protected namespace", "a binding in "+protected)
	}
	for what, edit := range map[string]func(*rbacv1.RoleBinding){
		"another account": func(b *rbacv1.RoleBinding) { b.Subjects[0].Name = "default" },
		"a namesake":      func(b *rbacv1.RoleBinding) { b.Subjects[0].Namespace = managed.Name },
		"a user as well": func(b *rbacv1.RoleBinding) {
			b.Subjects = append(b.Subjects, rbacv1.Subject{Kind: "User", Name: "someone"})
		},
		"another role":       func(b *rbacv1.RoleBinding) { b.RoleRef.Name = "nswatcher-keda-tenant" },
		"another name":       func(b *rbacv1.RoleBinding) { b.Name = "other" },
		"no mark of its own": func(b *rbacv1.RoleBinding) { b.Labels = nil },
	} {
		securityRefused(t, bind(managed.Name, edit), notInContract, "a binding with "+what)
	}
	securityRefused(t, bind(managed.Name, func(b *rbacv1.RoleBinding) { b.RoleRef.Name = "cluster-admin" }), "not currently held", "a binding to cluster-admin")

	// The executor itself may list Secrets here, so only the policy stands in the way.
	role, err := lab.Kube.RbacV1().Roles(managed.Name).Get(ctx, "nswatcher-fetcher", metav1.GetOptions{})
	require.NoError(t, err)
	_, err = executor.RbacV1().Roles(managed.Name).Update(ctx, role, securityUpdate)
	require.NoError(t, err, "the Role as it is")
	role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list"}})
	_, err = executor.RbacV1().Roles(managed.Name).Update(ctx, role, securityUpdate)
	securityRefused(t, err, notInContract, "a wider Role")
	_, err = executor.RbacV1().Roles(managed.Name).Create(ctx, &rbacv1.Role{ObjectMeta: securityMeta("other"), Rules: role.Rules}, securityCreate)
	securityRefused(t, err, notInContract, "another Role")
	_, err = executor.CoreV1().ServiceAccounts(managed.Name).Create(ctx, &corev1.ServiceAccount{ObjectMeta: securityMeta("other")}, securityCreate)
	securityRefused(t, err, notInContract, "another ServiceAccount")

	theirs, err := lab.Kube.CoreV1().ServiceAccounts(unlabelled.Name).Create(ctx,
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "fission-fetcher"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	securityRefused(t, executor.CoreV1().ServiceAccounts(unlabelled.Name).Delete(ctx, theirs.Name, securityDelete), "objects that it made", "deleting another's account")
	theirs.Labels = securityMeta("").Labels
	_, err = executor.CoreV1().ServiceAccounts(unlabelled.Name).Update(ctx, theirs, securityUpdate)
	securityRefused(t, err, "objects that it made", "adopting another's account")
}

func TestSecurityStatusCarriesOnlyOurConditions(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	for account, own := range map[string]string{
		"fission-executor": lab.Provisioned, "fission-router": lab.Ready, "fission-timer": "FissionTimerShard", "nswatcher-injector": lab.Ready,
	} {
		namespaces := lab.As(t, lab.Account(lab.FissionNamespace(), account)).Kube.CoreV1().Namespaces()
		patch := func(body string, subresources ...string) error {
			_, err := namespaces.Patch(t.Context(), ns.Name, types.StrategicMergePatchType, []byte(body), metav1.PatchOptions{DryRun: securityDryRun}, subresources...)
			return err
		}
		const label = `{"metadata":{"labels":{"fission.io/managed":"true"}}}`
		require.NoError(t, patch(`{"status":{"conditions":[{"type":"`+own+`","status":"False"}]}}`, "status"), account)
		securityRefused(t, patch(label), "cannot patch", account+" labels a namespace")
		securityRefused(t, patch(label, "status"), "metadata through its status", account+" labels it through its status")
		securityRefused(t, patch(`{"metadata":{"annotations":{"a":"b"}}}`, "status"), "metadata through its status", account+" annotates it")
		securityRefused(t, patch(`{"metadata":{"finalizers":["lab.local/hold"]}}`, "status"), "metadata through its status", account+" holds it")
		securityRefused(t, patch(`{"status":{"conditions":[{"type":"Other","status":"True"}]}}`, "status"), "only its own conditions", account+" writes another's condition")
	}
}

func TestSecurityReadsStayInTheirNamespace(t *testing.T) {
	lab.Parallel(t)
	ctx := t.Context()
	first, second, unlabelled := lab.Managed(t), lab.Managed(t), lab.NewNamespace(t)
	for _, ns := range []*lab.Namespace{first, second, unlabelled} {
		_, err := lab.Kube.CoreV1().Secrets(ns.Name).Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "sample"}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	read := func(as lab.Clients, namespace string) error {
		_, err := as.Kube.CoreV1().Secrets(namespace).Get(ctx, "sample", metav1.GetOptions{})
		return err
	}

	executor := securityAs(t, "executor")
	require.NoError(t, read(executor, first.Name))
	for _, namespace := range []string{unlabelled.Name, "kube-system", lab.FissionNamespace()} {
		securityRefused(t, read(executor, namespace), "cannot get", "the executor reads a Secret in "+namespace)
	}
	_, err := executor.Kube.CoreV1().Secrets("").List(ctx, metav1.ListOptions{})
	securityRefused(t, err, "cannot list", "the executor lists all Secrets")
	for _, component := range []string{"router", "buildermgr", "timer", "kubewatcher", "kafka", "canaryconfig", "storagesvc"} {
		securityRefused(t, read(securityAs(t, component), first.Name), "cannot get", component+" reads a tenant's Secret")
	}

	for _, account := range []string{"fission-fetcher", "fission-builder"} {
		user := lab.Account(first.Name, account)
		require.NoError(t, read(lab.As(t, user), first.Name))
		securityRefused(t, read(lab.As(t, user), second.Name), "cannot get", account+" reads another tenant's Secret")
		rules := func(as string) string {
			return lab.Run(t, "kubectl", "auth", "can-i", "--list", "-n", second.Name, "--as", as)
		}
		assert.Equal(t, rules(lab.Account(unlabelled.Name, "default")), rules(user), "in another tenant, %s may do what any account may", account)
	}
}

func TestSecurityRouterWritesNoRBAC(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	router := securityAs(t, "router").Kube
	_, err := router.RbacV1().RoleBindings(ns.Name).Create(t.Context(), securityBinding(), securityCreate)
	securityRefused(t, err, "cannot create", "the router makes a binding")

	for _, namespace := range []string{ns.Name, lab.StaticNamespace, lab.FissionNamespace(), "kube-system"} {
		rules := lab.Run(t, "kubectl", "auth", "can-i", "--list", "-n", namespace, "--as", lab.Account(lab.FissionNamespace(), "fission-router"))
		require.Contains(t, rules, "httptriggers.fission.io")
		for _, forbidden := range []string{"rbac.authorization.k8s.io", "serviceaccounts", "*.*"} {
			assert.NotContains(t, rules, forbidden, "the router's rules in %s", namespace)
		}
	}
}

func TestSecurityHostKeepsItsAccountCheck(t *testing.T) {
	lab.Parallel(t)
	ctx, executor := t.Context(), securityAs(t, "executor").Kube
	// These are the writes of Fission's check, which names its Roles at random.
	name := "fission-fetcher-role-" + lab.UniqueName(t)
	meta := metav1.ObjectMeta{Name: name}
	_, err := executor.CoreV1().ServiceAccounts(lab.StaticNamespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: meta}, securityCreate)
	require.NoError(t, err)
	rules := []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}}
	_, err = executor.RbacV1().Roles(lab.StaticNamespace).Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, lab.Kube.RbacV1().Roles(lab.StaticNamespace).Delete(context.WithoutCancel(ctx), name, metav1.DeleteOptions{}))
	})
	_, err = executor.RbacV1().RoleBindings(lab.StaticNamespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: name},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: lab.StaticNamespace, Name: "fission-fetcher"}},
	}, securityCreate)
	require.NoError(t, err)

	securityRefused(t, executor.CoreV1().ServiceAccounts(lab.StaticNamespace).Delete(ctx, "fission-fetcher", securityDelete),
		"objects that it made", "deleting the host's account")
}

func TestSecurityProtectedNamespaceIsRefused(t *testing.T) {
	lab.Parallel(t)
	ns := lab.CreateNamespace(t, "kube-"+lab.UniqueName(t), map[string]string{lab.ManagedLabel: "true"})
	ns.WaitCondition(lab.Provisioned, corev1.ConditionFalse, "NamespaceProtected")
	assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent("NamespaceProtected", "").Type)

	bindings, err := lab.Kube.RbacV1().RoleBindings(ns.Name).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, bindings.Items)
	_, err = securityAs(t, "executor").Kube.RbacV1().RoleBindings(ns.Name).Create(t.Context(), securityBinding(), securityCreate)
	securityRefused(t, err, "protected namespace", "a binding there, label and all")
}
