package shared

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

func TestDeveloperRoles(t *testing.T) {
	lab.Parallel(t)
	tenant := cli.New(t, lab.Managed(t))
	developer, user := tenant.WithRole("edit")

	env := developer.CreateEnvironment(1)
	function := developer.CreateFunction("own", lab.Record)
	// The command calls /fission-function/, which is closed to all but a port-forward.
	developer.WaitOutput("call it through an HTTPTrigger", "function", "test", "--name", function)
	tenant.WaitOutput("recorded", "function", "test", "--name", function)
	developer.Run("timetrigger", "create", "--name", "tick", "--function", function, "--cron", "@every 1s", "--method", "POST")
	developer.WaitOutput("X-Fission-Timer-Name", "function", "log", "--name", function)

	admin, _ := tenant.WithRole("admin")
	admin.Run("timetrigger", "delete", "--name", "tick")
	viewer, _ := tenant.WithRole("view")
	assert.Contains(t, viewer.Run("function", "list"), function)
	viewer.RequireForbidden("functions", "function", "delete", "--name", function)
	elsewhere := developer
	elsewhere.Namespace = lab.Static(t)
	elsewhere.RequireForbidden("functions", "function", "list")

	// These look beyond the namespace, and need the lists that docs/teams.md names.
	route := []string{"httptrigger", "create", "--name", "route", "--function", function, "--url", "/" + function}
	upload := []string{"package", "create", "--name", "large", "--env", env, "--code", tenant.File(strings.Repeat("x", 1<<20))}
	pods := []string{"function", "pods", "--name", function}
	developer.RequireForbidden("httptriggers", route...)
	developer.RequireForbidden("services", upload...)
	developer.RequireForbidden("pods", pods...)
	lab.Apply(t, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules:
  - {apiGroups: [fission.io], resources: [httptriggers], verbs: [list]}
  - {apiGroups: [""], resources: [services, pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %[1]s}]
`, user))
	developer.WaitOutput("poolmgr-"+env, pods...)
	developer.Run(upload...)
	developer.Run(route...)
	lab.WaitServed(t, "/"+function, "recorded")
}
