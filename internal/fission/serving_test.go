package fission

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func TestWhichVersionsAreServed(t *testing.T) {
	for _, c := range []struct {
		version, mode string
		want          Serving
		note          string
	}{
		{"v1.20.4", "", NotServed, "is not supported"},
		{"v1.20.5", "", BySidecars, ""},
		{"1.21.0", "", BySidecars, "has not been run"},
		{"v1.22.0", "", BySidecars, ""},
		{"v1.22.13", "", BySidecars, ""},
		{"v1.23.0", "", NotServed, "is not supported"},
		{"v1.26.9", "dynamic", NotServed, "is not supported"},
		{"v1.27.0", "static", NotServed, "tenancy.mode=dynamic"},
		{"v1.27.2", "dynamic", ByTenants, ""},
		{"v1.28.0", "dynamic", ByTenants, "has not been tested"},
		{"v1.100.0", "cluster", NotServed, "tenancy.mode=dynamic"},
		{"v2.27.0", "dynamic", NotServed, "is not supported"},
		{"v1.22.0-acme.3", "", NotServed, "mode=provision-only"},
		{"v1.27.1+acme", "dynamic", NotServed, "fissionVersion=1.27.1"},
		{"nightly", "", NotServed, "set fissionVersion"},
		{"", "", NotServed, "set fissionVersion"},
	} {
		serving, note := ServingFor(c.version, c.mode)
		assert.Equal(t, c.want, serving, c.version)
		assert.Contains(t, note, c.note, c.version)
		assert.Equal(t, c.note == "", note == "", c.version)
	}
}

func TestTheTenantAPIIsLackingOnlyIfTheServerSaysSo(t *testing.T) {
	lacks := func(resources ...metav1.APIResource) bool {
		client := fake.NewSimpleClientset()
		if len(resources) > 0 {
			client.Resources = []*metav1.APIResourceList{{GroupVersion: GroupVersion.String(), APIResources: resources}}
		}
		return LacksTenantAPI(t.Context(), client.Discovery())
	}
	assert.False(t, lacks())
	assert.True(t, lacks(metav1.APIResource{Name: "functions"}))
	assert.False(t, lacks(metav1.APIResource{Name: "functions"}, metav1.APIResource{Name: TenantResource}))
}
