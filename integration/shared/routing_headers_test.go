package shared

import (
	"net/http"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

func TestRoutingSetsHeadersThatACallerCannotForge(t *testing.T) {
	routingInBothKinds(t, routingTestHeaders)
}

func routingTestHeaders(t *testing.T, ns *lab.Namespace) {
	function := ns.Function(lab.Function{Code: lab.Echo, Executor: fv1.ExecutorTypeContainer})
	ns.Trigger("", fv1.HTTPTriggerSpec{RelativeURL: "/" + function.Name + "/{user}", FunctionReference: lab.Ref(function.Name)})
	path := "/" + function.Name + "/ann?a=1"
	lab.WaitServed(t, path, "")
	want := map[string]string{
		"X-Fission-Function-Name": function.Name, "X-Fission-Function-Namespace": ns.Name, "X-Fission-Function-Uid": string(function.UID),
		"X-Fission-Function-Resourceversion": function.ResourceVersion, "X-Fission-Full-Url": path, "X-Fission-Params-User": "ann",
	}

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, lab.RouterURL(path), nil)
	require.NoError(t, err)
	for name := range want {
		request.Header[name] = []string{"forged", "twice"}
		request.Header[strings.ToLower(name)] = []string{"in lower case"}
	}
	request.Header.Set("X-Forwarded-For", "192.0.2.1")
	reply, err := lab.Do(request)
	require.NoError(t, err)
	seen := reply.Echo(t).Header
	for name, value := range want {
		assert.Equal(t, []string{value}, seen[name], name)
	}
	assert.Equal(t, []string{"192.0.2.1, " + lab.NodeIP}, seen["X-Forwarded-For"], "the last entry is the caller's address")
}
