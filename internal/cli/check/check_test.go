package check

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/cli/health"
	"nswatcher/internal/cli/kubeflags"
	"nswatcher/internal/fission"
	"nswatcher/provisioner/contract"
)

func deployment(c fission.Component, image string, env ...string) *appsv1.Deployment {
	meta := metav1.ObjectMeta{Namespace: "functions", Name: c.Svc, Labels: map[string]string{fission.SvcLabel: c.Svc}}
	fissionContainer := corev1.Container{Name: c.Container, Image: image, Command: []string{"/fission-bundle"}}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		fissionContainer.Env = append(fissionContainer.Env, corev1.EnvVar{Name: name, Value: value})
	}
	if c == fission.Storage {
		fissionContainer.Args = []string{"--storageServicePort", "8000", "--storageType", "s3"}
	}
	return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{
		ObjectMeta: meta, Spec: corev1.PodSpec{ServiceAccountName: c.Account(), Containers: []corev1.Container{fissionContainer}},
	}}}
}

// troubles runs the checks, and gives "check status" for each that does not pass.
func troubles(t *testing.T, o options, kubernetes string, objects ...runtime.Object) []string {
	t.Helper()
	c := world{objects: objects}.load(t, o)
	c.server.GitVersion = kubernetes
	var found []string
	for _, f := range c.report(t.Context()).findings() {
		if f.Status != passed {
			found = append(found, f.Check+" "+string(f.Status))
		}
	}
	return found
}

func TestPreFlagsEverySettingInOneRun(t *testing.T) {
	executor := deployment(fission.Executor, "bundle:v1.23.0", "ENABLE_ISTIO=true")
	executor.Spec.Template.Spec.HostNetwork = true
	logger := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "functions", Name: "logger", Labels: map[string]string{fission.SvcLabel: "logger"}}}
	closed := &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: "functions", Name: "deny"},
		Spec:       networkingv1.NetworkPolicySpec{PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}},
	}
	routerWithoutItsPort := deployment(fission.Router, "bundle:v1.23.0")
	assert.Equal(t, []string{
		"kubernetes-version fail", "fission-version fail", "host-network fail", "injectable fail", "istio warn",
		"log-shipper warn", "own-network-policies warn",
	}, troubles(t, options{pre: true}, "v1.29.9-eks-1", executor, routerWithoutItsPort, deployment(fission.Storage, "bundle"), logger, closed))
}

func TestFissionsVersionBeforeAnySidecarRuns(t *testing.T) {
	byChart := deployment(fission.Executor, "registry.test:5000/bundle")
	byChart.Labels = labels.Merge(byChart.Labels, labels.Set{"chart": "fission-all-1.22.0"})
	for name, c := range map[string]struct {
		executor *appsv1.Deployment
		want     []string
	}{
		"tag and digest": {executor: deployment(fission.Executor, "bundle:v1.22.0@sha256:00")},
		"chart label":    {executor: byChart},
		"dynamic":        {executor: deployment(fission.Executor, "bundle:v1.27.0", "FISSION_TENANCY_MODE=dynamic")},
		"static":         {deployment(fission.Executor, "bundle:v1.27.0", "FISSION_TENANCY_MODE=static"), []string{"fission-version fail"}},
		"no clue":        {deployment(fission.Executor, "bundle:latest"), []string{"fission-version unknown"}},
	} {
		storage := deployment(fission.Storage, "bundle", "PRUNE_ENABLED=false")
		assert.Equal(t, c.want, troubles(t, options{pre: true}, "v1.30.0", c.executor, storage), name)
	}
}

func TestAnEmptyClusterFailsOnlyAfterInstalling(t *testing.T) {
	assert.Equal(t, []string{"fission-version warn"}, troubles(t, options{pre: true}, "v1.34.0"))
	assert.Equal(t, []string{"fission-version fail", "install fail"}, troubles(t, options{}, "v1.34.0"))
}

func TestFixRestoresOnlyTheRolesWithMissingPermissions(t *testing.T) {
	a := audit{component: fission.Kafka, account: contract.Account{Namespace: "functions", Name: "fission-kafka"}}
	rules := contract.Of(fission.Kafka)
	for _, scope := range []contract.Scope{contract.FissionNamespace, contract.Tenant} {
		a.missing = append(a.missing, contract.Missing{Account: a.account, Permission: rules.In(scope).Permissions()[0]})
	}
	manifest, err := a.manifest()
	require.NoError(t, err)

	var objects []rbacObject
	var found []string
	for _, document := range strings.Split(string(manifest), "---\n")[1:] {
		var object rbacObject
		require.NoError(t, yaml.UnmarshalStrict([]byte(document), &object))
		objects, found = append(objects, object), append(found, object.Kind+" "+object.Metadata.Namespace+"/"+object.Metadata.Name)
	}
	require.Equal(t, []string{"Role functions/nswatcher-kafka", "RoleBinding functions/nswatcher-kafka", "ClusterRole /nswatcher-kafka-tenant"}, found)
	assert.Equal(t, rules.In(contract.FissionNamespace).PolicyRules(), objects[0].Rules)
	assert.Equal(t, a.account.Subject(), objects[1].Subjects[0])
}

func TestUnknownIsNeverAPass(t *testing.T) {
	const id check = "sample"
	findings := []finding{id.pass("fine"), id.warn("hm")}
	require.NoError(t, newReport([]section{{Findings: findings}}).verdict())
	findings = append(findings, id.unknown("that", errors.New("no")))
	require.EqualError(t, newReport([]section{{Findings: findings}}).verdict(), "1 of the checks could not be run")
	assert.Equal(t, failed, newReport([]section{{Findings: slices.Insert(findings, 0, id.fail("bad"))}}).Status)
}

func TestATenantsTextCannotSteerTheTerminal(t *testing.T) {
	f := check("sample").fail("%s", "a\x1b[2Jb\n  ok      forged")
	var out bytes.Buffer
	require.NoError(t, newReport([]section{{Title: "T", Findings: []finding{f}}}).printText(&out, true))
	assert.Equal(t, "T\n  FAIL    a [2Jb   ok      forged\n\n0 passed, 0 warned, 1 failed, 0 unknown\n", out.String())
	assert.Contains(t, f.text(true), "\x1b[31mFAIL")
}

func TestBadArgumentsAreRefusedBeforeConnecting(t *testing.T) {
	for args, want := range map[string]string{
		"-o yaml":                  "use text or json",
		"--fission-version 1.27.0": "add --pre",
		"--fix --pre":              "none of the others",
		"--timeout 0s":             "above zero",
		"team/a":                   "is not a namespace's name",
	} {
		cmd := Command(kubeflags.New())
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetArgs(strings.Fields(args))
		assert.ErrorContains(t, cmd.Execute(), want, args)
	}
}

func TestIngressRules(t *testing.T) {
	executor := remotePod{namespace: labels.Set{"name": "fission"}, pod: labels.Set{"svc": "executor"}}
	for rule, want := range map[string]bool{
		`{}`:                          true,
		`{from: [{podSelector: {}}]}`: false,
		`{from: [{namespaceSelector: {matchLabels: {name: fission}}}]}`:                     true,
		`{from: [{namespaceSelector: {matchLabels: {name: other}}}]}`:                       false,
		`{from: [{namespaceSelector: {}, podSelector: {matchLabels: {svc: router}}}]}`:      false,
		`{ports: [{port: 8888}, {port: 8000, protocol: UDP}, {port: 8001, endPort: 9000}]}`: false,
		`{ports: [{port: 7000, endPort: 8000}]}`:                                            true,
	} {
		var policy networkingv1.NetworkPolicy
		require.NoError(t, yaml.UnmarshalStrict([]byte("spec: {ingress: ["+rule+"]}"), &policy))
		assert.Equal(t, want, allowsIngress([]networkingv1.NetworkPolicy{policy}, executor, fetcherPort), rule)
	}
}

func TestProblemsComeFirstAndWhatPassedIsSummarised(t *testing.T) {
	const one, two, three check = "one", "two", "three"
	function := functionFinding(health.Function{Name: "f", State: health.Idle}, time.Now())
	r := newReport([]section{
		{"Install", []finding{one.pass("fine"), two.warn("odd"), three.fail("wrong"), three.pass("partly right")}},
		{"Rights", []finding{one.skip("not yours")}},
		{"Namespace a", []finding{one.pass("fine"), one.pass("also fine"), two.pass("fine"), function, three.fail("broken")}},
	})
	var out bytes.Buffer
	require.NoError(t, r.printText(&out, false))

	assert.Equal(t, `Namespace a
  FAIL    broken

Install
  FAIL    wrong

Install
  WARN    odd

Summary
  ok      Namespace a: one, two
  ok      Function f is Idle, with 0 of 0 pods ready
  ok      Install: one
  skipped not yours

6 passed, 1 warned, 2 failed, 0 unknown, 1 skipped
`, out.String())
}
