package shared

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

func TestRoutingTakesNoURLFromAStaticNamespace(t *testing.T) {
	lab.Parallel(t)
	tenant, inDefault, static := lab.NewNamespace(t), lab.Existing(t, metav1.NamespaceDefault), lab.Static(t)
	// The URL of a function in "default" has no namespace in it, so this one owns all below /fission-function/TENANT.
	namesake := inDefault.Serve(lab.Function{Name: tenant.Name, Code: "default", Executor: fv1.ExecutorTypeContainer})
	statics, tenants := routing.Serve(static), tenant.Deploy(lab.Function{Code: tenant.Name, Executor: fv1.ExecutorTypeContainer})
	internal, host := "/fission-function"+tenants.Path, tenant.Name+".example.com"
	static.Trigger("", fv1.HTTPTriggerSpec{Prefix: new(statics.Path + "/"), FunctionReference: lab.Ref(statics.Name)})
	lab.WaitServed(t, statics.Path+"/below", static.Name)

	tenant.Trigger("", routing.To(tenants, statics.Path+"/below"))
	tenant.Trigger("", fv1.HTTPTriggerSpec{Prefix: new("/"), Host: host, FunctionReference: lab.Ref(tenants.Name)})
	tenant.Label()
	lab.WaitServed(t, tenants.Path, tenant.Name)
	require.Equal(t, tenant.Name, routing.Call(t, http.MethodGet, host, "/any/path").Body)
	for path, want := range map[string]string{
		internal: "default", internal + "/below": "default", "/fission-function/" + namesake.Name: "default",
		statics.Path + "/below": static.Name, "/fission-function" + statics.Path: static.Name,
	} {
		for _, host := range []string{"", host} {
			assert.Equal(t, want, routing.Call(t, http.MethodGet, host, path).Body, "%s%s", host, path)
		}
	}

	require.NoError(t, lab.Fission.CoreV1().Functions(inDefault.Name).Delete(t.Context(), namesake.Name, metav1.DeleteOptions{}))
	lab.WaitForwarded(t, internal, tenant.Name)
	static.Trigger("", routing.To(statics, internal+"/claimed"))
	lab.WaitServed(t, internal+"/claimed", static.Name)
}

func TestRoutingDecidesOverlapsInOneNamespace(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	function := ns.Serve(lab.Function{Code: lab.Echo, Executor: fv1.ExecutorTypeContainer})
	base, host := function.Path, ns.Name+".example.com"
	// The name of its variable tells the function which trigger matched. Losers are older than winners where age
	// must not count. Age is kept to the second, and then the name decides: "a-older" wins either way.
	for _, trigger := range []struct {
		name string
		spec fv1.HTTPTriggerSpec
	}{
		{"", fv1.HTTPTriggerSpec{Prefix: new(base + "/{short}/")}},
		{"", fv1.HTTPTriggerSpec{Prefix: new(base + "/{long}/files/")}},
		{"", fv1.HTTPTriggerSpec{RelativeURL: base + "/{template}/files/index"}},
		{"", fv1.HTTPTriggerSpec{RelativeURL: base + "/{hosted}/files/index", Host: host}},
		{"", fv1.HTTPTriggerSpec{RelativeURL: base + "/exact/files/index", Method: http.MethodGet}},
		{"a-older", fv1.HTTPTriggerSpec{RelativeURL: base + "/{older}/twin"}},
		{"b-newer", fv1.HTTPTriggerSpec{RelativeURL: base + "/{newer}/twin"}},
	} {
		trigger.spec.FunctionReference = lab.Ref(function.Name)
		ns.Trigger(trigger.name, trigger.spec)
	}

	// Stock Fission draws a new order with each change to the triggers.
	for round := range 10 {
		added := fmt.Sprint(base, "-", round)
		ns.Trigger("", routing.To(function, added))
		lab.WaitServed(t, added, "")
		for _, c := range []struct{ method, host, path, want string }{
			{"GET", "", "/exact/files/index", ""},
			{"GET", host, "/exact/files/index", ""},
			{"POST", "", "/exact/files/index", "Template"},
			{"GET", "", "/x/files/index", "Template"},
			{"GET", host, "/x/files/index", "Hosted"},
			{"GET", "", "/x/files/other", "Long"},
			{"GET", "", "/x/other", "Short"},
			{"GET", "", "/x/twin", "Older"},
		} {
			matched := ""
			for header := range routing.Call(t, c.method, c.host, base+c.path).Echo(t).Header {
				if variable, ok := strings.CutPrefix(header, "X-Fission-Params-"); ok {
					matched += variable
				}
			}
			require.Equal(t, c.want, matched, "%s %s%s", c.method, c.host, c.path)
		}
	}
}
