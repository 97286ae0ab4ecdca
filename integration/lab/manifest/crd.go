package manifest

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatcher/integration/lab"
)

// ServeKind has the API server store objects of a kind, with any content, until the test ends.
// scope is "Namespaced" or "Cluster".
func ServeKind(t *testing.T, resource schema.GroupVersionResource, kind, scope string) {
	t.Helper()
	name := resource.GroupResource().String()
	lab.Apply(t, fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s, annotations: {api-approved.kubernetes.io: "unapproved, for a test"}}
spec:
  group: %s
  names: {plural: %s, kind: %s}
  scope: %s
  versions: [{name: %s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, name, resource.Group, resource.Resource, kind, scope, resource.Version))
	lab.Eventually(t, name+" to be served", func() error {
		_, err := lab.Dynamic.Resource(resource).List(t.Context(), metav1.ListOptions{})
		return err
	})
}
