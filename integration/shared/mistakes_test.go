package shared

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/routing"
)

// unrestricted is a managed namespace in which admission lets an object refer to another namespace's.
func unrestricted(t *testing.T) *lab.Namespace {
	t.Helper()
	ns := lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{lab.ManagedLabel: "true", "nswatcher.fission.io/pod-specs": "unrestricted"})
	ns.WaitReady()
	return ns
}

func TestAFunctionThatCannotRunIsNamed(t *testing.T) {
	lab.Parallel(t)
	ns, neighbour, static := unrestricted(t), lab.Managed(t), lab.Static(t)
	neighbour.Environment("shared", func(e *fv1.Environment) { e.Spec.Poolsize = 0 })
	borrow := func(f *fv1.Function) {
		f.Spec.Environment = fv1.EnvironmentReference{Namespace: neighbour.Name, Name: "shared"}
	}
	ns.Environment("own", func(e *fv1.Environment) { e.Spec.Poolsize = 0 })
	ns.Function(lab.Function{Name: "no-environment", Environment: "absent"})
	ns.Function(lab.Function{Name: "no-package", Environment: "own", Edit: func(f *fv1.Function) { f.Spec.Package.PackageRef.Name = "absent" }})
	ns.Function(lab.Function{Name: "borrower", Environment: "own", Edit: borrow})

	report := check.Run(t, ns.Name)
	assert.Equal(t, 1, report.ExitCode)
	for function, cause := range map[string]string{
		"no-environment": "its Environment absent does not exist",
		"no-package":     "its Package absent does not exist",
		"borrower":       "its Environment shared is in namespace " + neighbour.Name,
	} {
		report.One(t, "functions", "fail", cause)
		warning := ns.WaitEvent("NotServed", cause)
		assert.Equal(t, []string{corev1.EventTypeWarning, function}, []string{warning.Type, warning.InvolvedObject.Name})
	}

	name := static.Function(lab.Function{Environment: "unused", Edit: borrow}).Name
	check.Run(t, "--pre", static.Name).One(t, "functions", "fail", name+" will stop running when its namespace leaves Fission's own list")
}

func TestATenantsMistakeLeavesItsNamespaceReady(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	function := ns.Serve(lab.Function{})
	ns.Environment("typo", func(e *fv1.Environment) { e.Spec.Runtime.Image = "127.0.0.1:1/typo:1" })
	assert.Contains(t, ns.WaitCondition("FissionWorkloads", corev1.ConditionFalse, "ImageNotPulled").Message, "Only some")
	lab.WaitQuery(t, `nswatcher_tenant_blocked{state="misconfigured",reason="ImageNotPulled",tenant="`+ns.Name+`"}`)
	assert.Equal(t, corev1.ConditionTrue, ns.Condition(lab.Ready).Status)
	lab.WaitServed(t, function.Path, function.Code)
}

func TestADeveloperSeesTheirOwnNamespace(t *testing.T) {
	lab.Parallel(t)
	tenant, neighbour := cli.New(t, lab.Managed(t)), lab.Managed(t)
	theirs, own := routing.Serve(neighbour), routing.Serve(tenant.Namespace)
	_, user := tenant.WithRole("view")
	report := check.Run(t, tenant.Name, "--as", user)
	assert.Zero(t, report.ExitCode, "%+v", report)
	report.One(t, "trigger", "pass", own.Name)

	tenant.Trigger("late", routing.To(own, theirs.Path))
	lab.Eventually(t, "the refused trigger", func() error {
		return statusMatches(lab.Run(t, "nswatcher", "status", tenant.Name, "--as", user), `^`+tenant.Name+` +True +Ready +\w+ +2 +late\(RouteConflict\) +<none>$`)
	})
	report = check.Run(t, tenant.Name, "--as", user)
	assert.Equal(t, 1, report.ExitCode)
	report.One(t, "trigger", "fail", "late is refused: RouteConflict")

	assert.Equal(t, 1, lab.Try(t, "nswatcher", "status", neighbour.Name, "--as", user).ExitCode)
	lab.Eventually(t, "the trigger's Warning", func() error {
		return statusMatches(lab.Run(t, "nswatcher", "logs", tenant.Name, "--as", user), `^\[HTTPTrigger/late\] Warning RouteConflict: `)
	})
	assert.Equal(t, 1, lab.Try(t, "nswatcher", "logs", neighbour.Name, "--as", user).ExitCode)
}

func TestADeveloperSeesAFailureUntilItIsCured(t *testing.T) {
	lab.Parallel(t)
	tenant := cli.New(t, lab.Managed(t))
	_, user := tenant.WithRole("edit")
	asDeveloper := []string{tenant.Name, "--as", user}
	broken := tenant.Deploy(lab.Function{Name: "broken", Code: lab.Broken})
	tenant.Function(lab.Function{Name: "keyless", Edit: func(f *fv1.Function) {
		f.Spec.Secrets = []fv1.SecretReference{{Namespace: tenant.Name, Name: "key"}}
	}})
	tenant.Function(lab.Function{Name: "unbuilt"})
	patchPackage := func(name, patch string) {
		tenant.Kubectl("patch", "packages.fission.io", name, "--type=merge", "-p", patch)
	}
	patchPackage("unbuilt", `{"status": {"buildstatus": "failed"}}`)
	lab.WaitStatus(t, broken.Path, http.StatusInternalServerError)

	check.Await(t, "functions", "fail", lab.BrokenError, asDeveloper...)
	report := check.Run(t, asDeveloper...)
	assert.Equal(t, 1, report.ExitCode)
	report.One(t, "functions", "fail", "its Secret key does not exist")
	report.One(t, "functions", "fail", "the build of its Package failed")
	status := lab.Try(t, append([]string{"nswatcher", "status"}, asDeveloper...)...)
	assert.Empty(t, status.Stderr)
	assert.NotContains(t, status.Stdout, "<unknown>")
	require.NoError(t, statusMatches(status.Stdout,
		` broken\(FunctionNotLoaded\),keyless\(InputMissing\),unbuilt\(PackageNotBuilt\)$`, `^broken +Failing +0/\d +FunctionNotLoaded, \w+ ago: .*`+lab.BrokenError))
	assert.Regexp(t, "^Namespace "+tenant.Name+"\n  FAIL ", lab.Try(t, "nswatcher", "check", tenant.Name).Stdout, "the administrator sees them first")

	tenant.PutSecret("key", "value")
	patchPackage("unbuilt", `{"status": {"buildstatus": "succeeded"}}`)
	patchPackage("broken", fmt.Sprintf(`{"spec": {"deployment": {"literal": %q}}}`, base64.StdEncoding.EncodeToString([]byte("mended"))))
	check.Await(t, "functions", "pass", "broken is Idle", asDeveloper...)
	lab.WaitServed(t, broken.Path, "mended")
	assert.Contains(t, check.Await(t, "functions", "pass", "broken is Running", asDeveloper...).Message, "its last failure was FunctionNotLoaded")
	report = check.Run(t, asDeveloper...)
	assert.Zero(t, report.ExitCode, "%+v", report)
}
