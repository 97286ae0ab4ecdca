package tenancy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/settings"
)

func TestWhichNamespacesFissionIsShown(t *testing.T) {
	managed, suspended := settings.Default().Labels(), map[string]string{settings.SuspendedAnnotation: "true"}
	ours, theirs := map[string]string{names.ManagedByLabel: names.Product}, map[string]string{}
	for name, c := range map[string]struct {
		labels, annotations, tenantLabels map[string]string
		hadLabel, shown                   bool
	}{
		"static":                           {annotations: suspended, shown: true},
		"no tenant":                        {},
		"not a tenant yet":                 {labels: managed},
		"managed":                          {labels: managed, tenantLabels: ours, shown: true},
		"suspended":                        {labels: managed, annotations: suspended, tenantLabels: ours},
		"offboarding":                      {hadLabel: true, tenantLabels: ours},
		"offboarding with Fission's label": {labels: map[string]string{fission.EnabledLabel: "true"}, hadLabel: true, tenantLabels: ours, shown: true},
		"offboarding with its own tenant":  {hadLabel: true, tenantLabels: theirs, shown: true},
		"only its own tenant":              {annotations: suspended, tenantLabels: theirs, shown: true},
	} {
		namespaces := lifecycle.NewNamespaces(settings.Default(), "fission")
		namespaces.SetStatic([]string{"static"}, nil)
		view, err := NewView(&rest.Config{}, namespaces)
		require.NoError(t, err)
		changes := 0
		view.OnChange(func(string) { changes++ })
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: c.labels, Annotations: c.annotations}}
		if c.hadLabel {
			namespace.Status.Conditions = []condition.Condition{condition.True(condition.Provisioned, reasons.Provisioned, "")}
		}
		namespaces.Observe(nil, namespace)
		tenant := &fission.Object[tenantSpec]{ObjectMeta: metav1.ObjectMeta{Name: "t", Labels: c.tenantLabels}, Spec: tenantSpec{Namespace: name}}
		if c.tenantLabels != nil {
			view.observe(nil, tenant)
			assert.Equal(t, 2, changes, name)
		}
		assert.Equal(t, c.shown, view.Shows(name), name)
		assert.Equal(t, name == "suspended", view.IsSuspended(name), name)
		view.observe(tenant, nil)
		assert.Equal(t, name == "static", view.Shows(name), name)
	}
}
