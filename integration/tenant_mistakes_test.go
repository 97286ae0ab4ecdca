package integration

import (
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

func TestAFunctionThatCannotRunIsNamed(t *testing.T) {
	lab.Parallel(t)
	ns, neighbour, static := lab.Managed(t), lab.Managed(t), lab.Static(t)
	neighbour.Environment("shared", func(e *fv1.Environment) { e.Spec.Poolsize = 0 })
	borrow := func(f *fv1.Function) {
		f.Spec.Environment = fv1.EnvironmentReference{Namespace: neighbour.Name, Name: "shared"}
	}
	ns.Environment("own", func(e *fv1.Environment) { e.Spec.Poolsize = 0 })
	ns.Function(lab.Function{Name: "no-environment", Environment: "absent"})
	ns.Function(lab.Function{Name: "no-package", Environment: "own", Edit: func(f *fv1.Function) { f.Spec.Package.PackageRef.Name = "absent" }})
	ns.Function(lab.Function{Name: "borrower", Environment: "own", Edit: borrow})

	report := checkRun(t, ns.Name)
	assert.Equal(t, 1, report.exitCode)
	for function, cause := range map[string]string{
		"no-environment": "its Environment absent does not exist",
		"no-package":     "its Package absent does not exist",
		"borrower":       "its Environment shared is in namespace " + neighbour.Name,
	} {
		report.one(t, "functions", "fail", cause)
		warning := ns.WaitEvent("NotServed", cause)
		assert.Equal(t, []string{corev1.EventTypeWarning, function}, []string{warning.Type, warning.InvolvedObject.Name})
	}

	name := static.Function(lab.Function{Environment: "unused", Edit: borrow}).Name
	checkRun(t, "--pre", static.Name).one(t, "functions", "fail", name+" will stop running when its namespace leaves Fission's own list")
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
	tenant, neighbour := newFissionCLI(t, lab.Managed(t)), lab.Managed(t)
	theirs, own := routingServe(neighbour), routingServe(tenant.Namespace)
	_, user := tenant.withRole("view")
	report := checkRun(t, tenant.Name, "--as", user)
	assert.Zero(t, report.exitCode, "%+v", report)
	report.one(t, "trigger", "pass", own.Name)

	tenant.Trigger("late", routingTo(own, theirs.Path))
	lab.Eventually(t, "the refused trigger", func() error {
		return statusMatches(lab.Run(t, "nswatcher", "status", tenant.Name, "--as", user), `^`+tenant.Name+` +True +Ready +\w+ +2 +<unknown> .* late\(RouteConflict\)$`)
	})
	report = checkRun(t, tenant.Name, "--as", user)
	assert.Equal(t, 1, report.exitCode)
	report.one(t, "trigger", "fail", "late is refused: RouteConflict")

	assert.Equal(t, 1, lab.Try(t, "nswatcher", "status", neighbour.Name, "--as", user).ExitCode)
	assert.Contains(t, lab.Try(t, "nswatcher", "logs", tenant.Name, "--as", user).Stderr, "A developer can run: nswatcher check")
}
