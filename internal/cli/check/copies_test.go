package check

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"

	"nswatcher/internal/api/names"
	"nswatcher/internal/lifecycle"
)

func TestCopiesFailOnlyInANamespaceThatWasNamed(t *testing.T) {
	var objects []runtime.Object
	for _, name := range []string{"named", "other", "tenant"} {
		objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}, &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "nswatcher-executor", Annotations: map[string]string{
				names.OwnedAnnotation: "true", names.NamespaceUIDAnnotation: "tenant",
			}},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "fission", Name: "fission-executor"}},
		})
	}
	planned, err := plannedInjection("")
	require.NoError(t, err)
	c := &cluster{options: options{tenants: []string{"named"}, planned: planned}, client: fake.NewSimpleClientset(objects...)}
	c.load(t.Context())

	findings := c.copies(t.Context())
	require.Len(t, findings, 2)
	assert.Equal(t, []status{failed, warned}, []status{findings[0].Status, findings[1].Status})
	assert.Contains(t, findings[1].Symptom, "fission/fission-executor")
	assert.Contains(t, findings[1].Cure, "kubectl -n other delete rolebindings nswatcher-executor")
}

func TestARestoredFissionTenantIsReportedWithoutTheLabel(t *testing.T) {
	c, namespace := &cluster{}, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "here"}}
	restored, own := metav1.ObjectMeta{Name: "a"}, metav1.ObjectMeta{Name: "a", OwnerReferences: []metav1.OwnerReference{{UID: "here"}}}
	assert.Len(t, c.restoredFissionTenant(namespace, lifecycle.Ignored, restored), 1)
	assert.Empty(t, c.restoredFissionTenant(namespace, lifecycle.Managed, restored))
	assert.Empty(t, c.restoredFissionTenant(namespace, lifecycle.Ignored, own))
}
