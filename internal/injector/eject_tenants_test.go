package injector

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
)

// uninstaller is the hook in a cluster that has a KEDA connector in "default" and in "tenant", and one Package with an archive.
func uninstaller(t *testing.T, client *fake.Clientset, namespaceOfPackage string) *injector {
	t.Helper()
	packages := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"items": [{"metadata": {"namespace": %q}, "spec": {"source": {"url": "?id=0b7e2a52-5f3c-4d0e-9a11-6c2f8d4e7a90"}}}]}`, namespaceOfPackage)
	}))
	t.Cleanup(packages.Close)
	connector := func(namespace string) *metav1.PartialObjectMetadata {
		return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: "connector", OwnerReferences: []metav1.OwnerReference{{APIVersion: "fission.io/v1", Kind: "MessageQueueTrigger"}},
		}}
	}
	scheme := metadatafake.NewTestScheme()
	require.NoError(t, metav1.AddMetaToScheme(scheme))
	return &injector{
		client: client, namespace: "faas", connection: &rest.Config{Host: packages.URL},
		metadata: metadatafake.NewSimpleMetadataClient(scheme, connector("default"), connector("tenant")),
	}
}

func TestAnUninstallKeepsOnlyWhatManagedNamespacesNeed(t *testing.T) {
	for name, c := range map[string]struct {
		namespaceOfPackage          string
		servedByFission, keepsGuard bool
		connectors                  int
	}{
		"only a static archive":   {"default", false, false, 1},
		"a tenant's archive":      {"tenant", false, true, 1},
		"Fission goes on serving": {"default", true, true, 2},
	} {
		provisioned := func(name string, servedByFission bool) *corev1.Namespace {
			return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NamespaceStatus{Conditions: []condition.Condition{
				condition.True(condition.Provisioned, "", ""), condition.ForRecord(condition.Record{ServedByFission: servedByFission}),
			}}}
		}
		client := fake.NewSimpleClientset(provisioned("default", true), provisioned("tenant", c.servedByFission),
			deploymentOf(stockPod(fission.Storage, corev1.EnvVar{Name: fission.DefaultNamespaceEnv, Value: "default"})),
			&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: archiveGuard}})
		i := uninstaller(t, client, c.namespaceOfPackage)
		keepPrunerOff, err := i.prepareForStock(t.Context())
		require.NoError(t, err)
		assert.Equal(t, c.keepsGuard, keepPrunerOff, name)
		_, err = client.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(t.Context(), archiveGuard, metav1.GetOptions{})
		assert.Equal(t, c.keepsGuard, err == nil, name)
		left, err := i.metadata.Resource(appsv1.SchemeGroupVersion.WithResource("deployments")).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		assert.Len(t, left.Items, c.connectors, name)
	}
}
