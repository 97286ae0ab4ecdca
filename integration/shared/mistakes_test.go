package shared

import (
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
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
		return statusMatches(lab.Run(t, "nswatcher", "status", tenant.Name, "--as", user), `^`+tenant.Name+` +True +Ready +\w+ +2 +<unknown> .* late\(RouteConflict\)$`)
	})
	report = check.Run(t, tenant.Name, "--as", user)
	assert.Equal(t, 1, report.ExitCode)
	report.One(t, "trigger", "fail", "late is refused: RouteConflict")

	assert.Equal(t, 1, lab.Try(t, "nswatcher", "status", neighbour.Name, "--as", user).ExitCode)
	assert.Contains(t, lab.Try(t, "nswatcher", "logs", tenant.Name, "--as", user).Stderr, "A developer can run: nswatcher check")
}
