// Package backup copies and restores tenants, as backup tools do.
package backup

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"nswatcher/integration/lab"
)

// UIDAnnotation ties each of nswatcher's objects to its namespace.
const UIDAnnotation = "nswatcher.fission.io/namespace-uid"

// Record is the condition that names the namespace's UID.
const Record = "FissionRecord"

// Backup is what a tool that clones or restores namespaces takes from a tenant.
type Backup struct {
	accounts   []corev1.ServiceAccount
	roles      []rbacv1.Role
	Bindings   []rbacv1.RoleBinding
	conditions []corev1.NamespaceCondition
}

// Take copies nswatcher's objects and the namespace's conditions.
func Take(t *testing.T, ns *lab.Namespace) *Backup {
	t.Helper()
	ours := metav1.ListOptions{LabelSelector: lab.Ours}
	accounts, accountsErr := lab.Kube.CoreV1().ServiceAccounts(ns.Name).List(t.Context(), ours)
	roles, rolesErr := lab.Kube.RbacV1().Roles(ns.Name).List(t.Context(), ours)
	bindings, bindingsErr := lab.Kube.RbacV1().RoleBindings(ns.Name).List(t.Context(), ours)
	require.NoError(t, errors.Join(accountsErr, rolesErr, bindingsErr))
	require.NotEmpty(t, bindings.Items)
	return &Backup{accounts.Items, roles.Items, bindings.Items, ns.Get().Status.Conditions}
}

// Objects lists the metadata of all the objects, which the caller may change.
func (b *Backup) Objects() []*metav1.ObjectMeta {
	var objects []*metav1.ObjectMeta
	for i := range b.accounts {
		objects = append(objects, &b.accounts[i].ObjectMeta)
	}
	for i := range b.roles {
		objects = append(objects, &b.roles[i].ObjectMeta)
	}
	for i := range b.Bindings {
		objects = append(objects, &b.Bindings[i].ObjectMeta)
	}
	return objects
}

// WithoutUIDs gives the backup the marks of the versions that did not name the namespace's UID.
func (b *Backup) WithoutUIDs() *Backup {
	for _, object := range b.Objects() {
		object.Labels = map[string]string{"app.kubernetes.io/managed-by": "nswatcher"}
		object.Annotations = map[string]string{"nswatcher.fission.io/owned": "true"}
	}
	b.conditions = slices.DeleteFunc(b.conditions, func(c corev1.NamespaceCondition) bool { return c.Type == Record })
	return b
}

// RestoreObjects creates the objects in a namespace.
func (b *Backup) RestoreObjects(t *testing.T, ns *lab.Namespace) {
	t.Helper()
	for _, object := range b.Objects() {
		*object = metav1.ObjectMeta{Name: object.Name, Labels: object.Labels, Annotations: object.Annotations}
	}
	for _, account := range b.accounts {
		_, err := lab.Kube.CoreV1().ServiceAccounts(ns.Name).Create(t.Context(), &account, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	for _, role := range b.roles {
		_, err := lab.Kube.RbacV1().Roles(ns.Name).Create(t.Context(), &role, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	for _, binding := range b.Bindings {
		_, err := lab.Kube.RbacV1().RoleBindings(ns.Name).Create(t.Context(), &binding, metav1.CreateOptions{})
		require.NoError(t, err)
	}
}

// RestoreStatus says that offboarding was paused, because that reason keeps a namespace served however few are leaving.
func (b *Backup) RestoreStatus(t *testing.T, ns *lab.Namespace) {
	t.Helper()
	for i, c := range b.conditions {
		if c.Type == lab.Provisioned {
			b.conditions[i].Reason = "OffboardingPaused"
		}
	}
	require.NoError(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object := ns.Get()
		object.Status.Conditions = b.conditions
		_, err := lab.Kube.CoreV1().Namespaces().UpdateStatus(t.Context(), object, metav1.UpdateOptions{FieldManager: "backup-tool"})
		return err
	}))
}
