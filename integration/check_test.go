package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nswatcher/integration/lab"
)

type checkHole struct {
	Account, Verb, Resource, Scope string
	Names                          []string
}

func (h checkHole) String() string {
	return fmt.Sprintf("%s %s %s %v %s", h.Account, h.Verb, h.Resource, h.Names, h.Scope)
}

type checkFinding struct {
	Check, Status, Message, Symptom, Cure string
	Right                                 *checkHole
}

type checkReport struct {
	Status   string
	Sections []struct{ Findings []checkFinding }
	exitCode int
}

func checkRun(t *testing.T, args ...string) checkReport {
	t.Helper()
	result := lab.Try(t, append([]string{"nswatcher", "check", "-o", "json"}, args...)...)
	report := checkReport{exitCode: result.ExitCode}
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	return report
}

// find keeps the findings of one status, and of one check unless that is empty.
func (r checkReport) find(check, status string) []checkFinding {
	var found []checkFinding
	for _, section := range r.Sections {
		for _, f := range section.Findings {
			if f.Status == status && (check == "" || f.Check == check) {
				found = append(found, f)
			}
		}
	}
	return found
}

func (r checkReport) one(t *testing.T, check, status, text string) checkFinding {
	t.Helper()
	found := slices.DeleteFunc(r.find(check, status), func(f checkFinding) bool { return !strings.Contains(f.Message, text) })
	require.Len(t, found, 1, "%s findings of %s about %q in %+v", status, check, text, r)
	return found[0]
}

func (r checkReport) holes() []string {
	var holes []string
	for _, f := range r.find("", "fail") {
		if f.Right != nil {
			holes = append(holes, f.Right.String())
		}
	}
	slices.Sort(holes)
	return holes
}

// checkWaitFor runs the check on a namespace until it has such a finding.
func checkWaitFor(t *testing.T, ns *lab.Namespace, check, status, text string) checkReport {
	t.Helper()
	var report checkReport
	lab.Eventually(t, fmt.Sprintf("a %s of %s about %q", status, check, text), func() error {
		report = checkRun(t, ns.Name)
		if !slices.ContainsFunc(report.find(check, status), func(f checkFinding) bool { return strings.Contains(f.Message, text) }) {
			return fmt.Errorf("the report is %+v", report)
		}
		return nil
	})
	return report
}

// checkExample is the YAML block of docs/troubleshooting.md that holds the text, so that the docs are what is tested.
func checkExample(t *testing.T, text string) string {
	t.Helper()
	page, err := os.ReadFile(lab.Path("docs/troubleshooting.md"))
	require.NoError(t, err)
	for _, rest := range strings.Split(string(page), "```yaml\n")[1:] {
		if block, _, _ := strings.Cut(rest, "```"); strings.Contains(block, text) {
			return block
		}
	}
	require.FailNow(t, "no example holds "+text)
	return ""
}

func TestCheckFollowsANamespace(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	ns.SetLabel(lab.ManagedLabel, "True")
	report := checkRun(t, ns.Name, "no-such-namespace")
	assert.Equal(t, 1, report.exitCode)
	assert.Contains(t, report.one(t, "label", "fail", "it has fission.io/managed=True").Cure, "kubectl label --overwrite namespace "+ns.Name)
	report.one(t, "label", "fail", "no-such-namespace does not exist")

	ns.Label()
	endpoint := ns.Serve(lab.Function{})
	ns.WaitReady()
	report = checkWaitFor(t, ns, "shards", "pass", "executor shard")
	assert.Empty(t, slices.Concat(report.find("", "fail"), report.find("", "unknown")))
	assert.Zero(t, report.exitCode)
	for _, check := range []string{"kubernetes-version", "fission-version", "injection", "sidecar", "delegation", "admission-policy", "label", "conditions", "objects", "rights-in-force", "pods"} {
		report.one(t, check, "pass", "")
	}
	report.one(t, "trigger", "pass", endpoint.Name)
	text := lab.Run(t, "nswatcher", "check", "-n", ns.Name)
	assert.Contains(t, text, "Namespace "+ns.Name)
	assert.NotContains(t, text, "\x1b", "a pipe gets no colour")

	ns.Trigger("orphan", fv1.HTTPTriggerSpec{RelativeURL: "/" + ns.Name + "/orphan", FunctionReference: lab.Ref("absent")})
	ns.Trigger("group", fv1.HTTPTriggerSpec{RelativeURL: "/" + ns.Name + "/{id:(a|b)}", FunctionReference: lab.Ref(endpoint.Name)})
	_, err := lab.Fission.CoreV1().TimeTriggers(ns.Name).Create(t.Context(),
		&fv1.TimeTrigger{ObjectMeta: ns.Meta("yearly"), Spec: fv1.TimeTriggerSpec{Cron: "@yearly", FunctionReference: lab.Ref("absent")}}, metav1.CreateOptions{})
	require.NoError(t, err)
	report = checkRun(t, ns.Name)
	report.one(t, "trigger", "fail", "orphan is refused: FunctionNotFound")
	report.one(t, "trigger", "fail", "group is refused: InvalidRoute")
	report.one(t, "trigger", "fail", `TimeTrigger yearly calls the function "absent"`)
	report.one(t, "trigger", "pass", endpoint.Name)
}

func TestCheckFindsAnotherOwnersBinding(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	lab.Run(t, "kubectl", "-n", ns.Name, "create", "rolebinding", "nswatcher-fetcher", "--clusterrole=view", "--user=someone")
	ns.Label()
	ns.WaitCondition(lab.Provisioned, corev1.ConditionFalse, "ObjectConflict")

	report := checkRun(t, ns.Name)
	report.one(t, "conditions", "fail", "ObjectConflict")
	report.one(t, "rights-in-force", "fail", ns.Name+"/fission-fetcher may not get packages.fission.io")
	lab.Run(t, strings.Fields(report.one(t, "objects", "fail", "RoleBinding/nswatcher-fetcher is someone else's").Cure)...)
	ns.WaitReady()
}

func TestCheckPodSecurityExample(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	ns.SetLabel("pod-security.kubernetes.io/enforce", "restricted")
	checkRun(t, ns.Name).one(t, "pod-security", "warn", "restricted")

	plain := ns.Environment("plain")
	checkWaitFor(t, ns, "pods", "fail", `violates PodSecurity "restricted`)
	require.NoError(t, lab.Fission.CoreV1().Environments(ns.Name).Delete(t.Context(), plain.Name, metav1.DeleteOptions{}))

	var example fv1.Environment
	require.NoError(t, yaml.UnmarshalStrict([]byte(checkExample(t, "kind: Environment")), &example))
	ns.Environment(example.Name, func(e *fv1.Environment) { e.Spec.Runtime.PodSpec = example.Spec.Runtime.PodSpec })
	ns.Serve(lab.Function{Environment: example.Name})
	checkWaitFor(t, ns, "pods", "pass", "")
}

// The lab enforces no NetworkPolicy, so this shows what the check makes of the policies, not what they block.
func TestCheckNetworkPolicyExample(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	apply := func(example string) {
		lab.Command{Args: []string{"kubectl", "-n", ns.Name, "apply", "-f", "-"}, Stdin: checkExample(t, example)}.Run(t)
	}
	apply("name: default-deny")
	report := checkRun(t, ns.Name)
	assert.Contains(t, report.one(t, "network-policy", "warn", "default-deny does not let the executor reach").Symptom, "specialization")
	assert.Len(t, report.find("network-policy", "warn"), 4)

	apply("name: allow-fission")
	checkRun(t, ns.Name).one(t, "network-policy", "pass", "")
}

func TestCheckReportsWhatItMayNotSeeAsUnknown(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	report := checkRun(t, ns.Name, "--as", "nobody")
	assert.Equal(t, "unknown", report.Status)
	assert.Equal(t, 1, report.exitCode)
	require.Len(t, report.find("", "pass"), 1, "only the version of Kubernetes is public")

	viewer := lab.UniqueName(t)
	lab.Apply(t, lab.Run(t, "kubectl", "create", "clusterrolebinding", viewer, "--clusterrole=view", "--user="+viewer, "--dry-run=client", "-o", "yaml"))
	lab.Eventually(t, "the viewer to see the install", func() error {
		if report = checkRun(t, ns.Name, "--as", viewer); len(report.find("install", "pass")) == 0 {
			return fmt.Errorf("the report is %+v", report)
		}
		return nil
	})
	assert.Empty(t, report.find("", "fail"))
	for _, check := range []string{"rights", "admission-policy", "rights-in-force", "shards"} {
		assert.NotEmpty(t, report.find(check, "unknown"), check)
		assert.Empty(t, report.find(check, "pass"), check)
	}
	fix := lab.Try(t, "nswatcher", "check", "--fix", "--as", viewer)
	assert.Equal(t, 1, fix.ExitCode)
	assert.Empty(t, fix.Stdout)
}

func TestCheckPreVetsAVersion(t *testing.T) {
	lab.Parallel(t)
	report := checkRun(t, "--pre")
	assert.Zero(t, report.exitCode)
	report.one(t, "fission-version", "pass", "1.22.0")
	assert.Contains(t, report.one(t, "archive-pruner", "warn", "").Cure, "storagesvc.archivePruner.enabled=false")
	assert.Empty(t, report.find("rights", "pass"))

	assert.Contains(t, checkRun(t, "--pre", "--fission-version", "v1.27.0").one(t, "fission-version", "warn", "").Cure, "tenancy.mode=dynamic")
	report = checkRun(t, "--pre", "--fission-version", "1.25.0")
	report.one(t, "fission-version", "fail", "1.25.0 is not supported")
	assert.Equal(t, 1, report.exitCode)
}
