package shared

import (
	"net/http"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/routing"
)

// The URL of a Function in "default" has no namespace in it, so this one's is the start of all the tenant's.
func TestAFunctionNamedAfterATenantGetsNoneOfItsEvents(t *testing.T) {
	lab.Parallel(t)
	tenant, inDefault := cli.New(t, lab.Managed(t)), lab.Existing(t, metav1.NamespaceDefault)
	namesake := inDefault.Serve(lab.Function{Name: tenant.Name, Code: lab.Record, Executor: fv1.ExecutorTypeContainer})
	own := cli.Recorder{User: tenant, FunctionName: tenant.Serve(lab.Function{Code: lab.Record, Executor: fv1.ExecutorTypeContainer}).Name}

	tenant.Run("timetrigger", "create", "--name", "tick", "--function", own.FunctionName, "--cron", "@every 1s", "--method", "POST")
	tenant.Run("watch", "create", "--name", "watch", "--function", own.FunctionName, "--type", "service")
	tenant.CreateService("watched")
	own.Subscribe()
	own.WaitCalls(2, cli.IsTick)
	own.WaitCalls(1, cli.About("watched"))

	calls := inDefault.Calls(namesake.Name)
	require.NotEmpty(t, calls, "the test's own call")
	for _, call := range calls {
		assert.Equal(t, http.MethodGet, call.Method, "%+v", call)
	}
}

func TestAnUnreadBodyNeverReachesTheNextCaller(t *testing.T) {
	lab.Parallel(t)
	function := lab.Managed(t).Serve(lab.Function{Code: lab.Unread, Executor: fv1.ExecutorTypeContainer})
	for range 10 {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, lab.RouterURL(function.Path), strings.NewReader("private"))
		require.NoError(t, err)
		reply, err := lab.Do(request)
		require.NoError(t, err)
		require.Equal(t, "POST /", reply.Body)
		require.Equal(t, "GET /", lab.Get(t, function.Path).Body)
	}
}

func TestStandardIsolation(t *testing.T) {
	lab.Parallel(t)
	admin, neighbour := cli.ForArchives(t, lab.Managed(t)), lab.Managed(t)
	own, theirs := admin.Serve(lab.Function{}), routing.Serve(neighbour)
	caller := admin.CallerIn(own.Name)

	t.Run("a function calls only its own namespace's functions by name", func(t *testing.T) {
		caller := caller.For(t)
		second := routing.Serve(admin.For(t))
		assert.Equal(t, lab.Response{Status: http.StatusOK, Body: admin.Name}, caller.Send(http.MethodGet, lab.RouterURL("/fission-function"+second.Path)))
		assert.Equal(t, http.StatusForbidden, caller.Send(http.MethodGet, lab.RouterURL("/fission-function"+theirs.Path)).Status)
		assert.Equal(t, http.StatusForbidden, lab.Get(t, "/fission-function"+theirs.Path).Status, "from outside")
		assert.Equal(t, neighbour.Name, caller.Send(http.MethodGet, lab.RouterURL(theirs.Path)).Body, "a trigger is for everybody")
	})

	t.Run("the storage service gives no list and no other file", func(t *testing.T) {
		archives := "http://" + lab.Kubectl(t, "get", "service", "storagesvc", "-o", "jsonpath={.spec.clusterIP}") + "/v1/archive"
		for _, url := range []string{archives, archives + "?id=/etc/hosts", archives + "?id=/fission/fission-functions/../../etc/hosts"} {
			assert.Equal(t, http.StatusForbidden, caller.For(t).Send(http.MethodGet, url).Status, "%s from a pod", url)
			reply, err := lab.Fetch(url)
			require.NoError(t, err)
			assert.Equal(t, http.StatusForbidden, reply.Status, "%s from the node", url)
		}
	})

	t.Run("the administrator's CLI works through a port-forward", func(t *testing.T) {
		c := cli.ForArchives(t, admin.For(t))
		assert.Contains(t, c.Run("function", "test", "--name", own.Name), own.Code)

		c.Run("spec", "init")
		c.Run("environment", "create", "--spec", "--name", "applied", "--image", lab.EnvImage, "--graceperiod", "1", "--poolsize", "1")
		c.Run("function", "create", "--spec", "--name", "applied", "--env", "applied", "--code", c.File(cli.LargeCode))
		c.Run("spec", "apply")
		link := c.Kubectl("get", "packages", "-o", "jsonpath={.items[*].spec.deployment.url}")
		require.Contains(t, link, "%2F")
		assert.Contains(t, c.Run("archive", "list"), strings.TrimSpace(link[strings.LastIndex(link, "%2F")+len("%2F"):]))
		c.WaitOutput(cli.LargeCode, "function", "test", "--name", "applied")
	})
}
