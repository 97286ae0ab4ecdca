package shared

import (
	"fmt"
	"slices"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
)

// docsExample reads a file of docs/examples, so that the docs are what is tested.
func docsExample(t *testing.T, name string) string {
	t.Helper()
	return lab.ReadFile(t, lab.Path("docs/examples/"+name))
}

func TestCheckFollowsANamespace(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	ns.SetLabel(lab.ManagedLabel, "True")
	report := check.Run(t, ns.Name, "no-such-namespace")
	assert.Equal(t, 1, report.ExitCode)
	assert.Contains(t, report.One(t, "label", "fail", "it has fission.io/managed=True").Cure, "kubectl label --overwrite namespace "+ns.Name)
	report.One(t, "label", "fail", "no-such-namespace does not exist")

	ns.Label()
	endpoint := ns.Serve(lab.Function{})
	ns.WaitReady()
	ns.AddQuietWatchTrigger()
	check.Await(t, "shards", "pass", "kubewatcher shard", ns.Name)
	report = check.Run(t, ns.Name)
	assert.Empty(t, slices.Concat(report.Find("", "fail"), report.Find("", "unknown")))
	assert.Zero(t, report.ExitCode)
	for _, check := range []string{"kubernetes-version", "fission-version", "injection", "sidecar", "delegation", "admission-policy", "label", "conditions", "objects", "rights-in-force", "pods"} {
		report.One(t, check, "pass", "")
	}
	report.One(t, "trigger", "pass", endpoint.Name)
	text := lab.Run(t, "nswatcher", "check", "-n", ns.Name)
	assert.Contains(t, text, "Namespace "+ns.Name)
	assert.NotContains(t, text, "\x1b", "a pipe gets no colour")

	ns.Trigger("orphan", fv1.HTTPTriggerSpec{RelativeURL: "/" + ns.Name + "/orphan", FunctionReference: lab.Ref("absent")})
	ns.Trigger("group", fv1.HTTPTriggerSpec{RelativeURL: "/" + ns.Name + "/{id:(a|b)}", FunctionReference: lab.Ref(endpoint.Name)})
	_, err := lab.Fission.CoreV1().TimeTriggers(ns.Name).Create(t.Context(),
		&fv1.TimeTrigger{ObjectMeta: ns.Meta("yearly"), Spec: fv1.TimeTriggerSpec{Cron: "@yearly", FunctionReference: lab.Ref("absent")}}, metav1.CreateOptions{})
	require.NoError(t, err)
	report = check.Run(t, ns.Name)
	report.One(t, "trigger", "fail", "orphan is refused: FunctionNotFound")
	report.One(t, "trigger", "fail", "group is refused: InvalidRoute")
	report.One(t, "trigger", "fail", `TimeTrigger yearly calls the function "absent"`)
	report.One(t, "trigger", "pass", endpoint.Name)
}

func TestCheckPodSecurityExample(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	ns.SetLabel("pod-security.kubernetes.io/enforce", "restricted")
	check.Run(t, ns.Name).One(t, "pod-security", "warn", "restricted")

	plain := ns.Environment("plain")
	check.Await(t, "pods", "fail", `violates PodSecurity "restricted`, ns.Name)
	require.NoError(t, lab.Fission.CoreV1().Environments(ns.Name).Delete(t.Context(), plain.Name, metav1.DeleteOptions{}))

	var example fv1.Environment
	require.NoError(t, yaml.UnmarshalStrict([]byte(docsExample(t, "restricted-environment.yaml")), &example))
	ns.Environment(example.Name, func(e *fv1.Environment) { e.Spec.Runtime.PodSpec = example.Spec.Runtime.PodSpec })
	ns.Serve(lab.Function{Environment: example.Name})
	check.Await(t, "pods", "pass", "", ns.Name)
}

// The lab enforces no NetworkPolicy, so this shows what the check makes of the policies, not what they block.
func TestCheckNetworkPolicyExample(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	apply := func(manifest string) {
		lab.Command{Args: []string{"kubectl", "-n", ns.Name, "apply", "-f", "-"}, Stdin: manifest}.Run(t)
	}
	apply(`{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "default-deny"},
		"spec": {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}}`)
	report := check.Run(t, ns.Name)
	assert.Contains(t, report.One(t, "network-policy", "warn", "default-deny does not let the executor reach").Symptom, "specialization")
	assert.Len(t, report.Find("network-policy", "warn"), 4)

	apply(docsExample(t, "allow-fission.yaml"))
	check.Run(t, ns.Name).One(t, "network-policy", "pass", "")
}

func TestCheckReportsWhatItMayNotSeeAsUnknown(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	report := check.Run(t, ns.Name, "--as", "nobody")
	assert.Equal(t, "unknown", report.Status)
	assert.Equal(t, 1, report.ExitCode)
	require.Len(t, report.Find("", "pass"), 1, "only the version of Kubernetes is public")

	viewer := lab.UniqueName(t)
	lab.Apply(t, lab.Run(t, "kubectl", "create", "clusterrolebinding", viewer, "--clusterrole=view", "--user="+viewer, "--dry-run=client", "-o", "yaml"))
	lab.Eventually(t, "the viewer to see the install", func() error {
		if report = check.Run(t, ns.Name, "--as", viewer); len(report.Find("install", "pass")) == 0 {
			return fmt.Errorf("the report is %+v", report)
		}
		return nil
	})
	assert.Empty(t, report.Find("", "fail"))
	for _, check := range []string{"rights", "admission-policy", "rights-in-force", "shards"} {
		assert.NotEmpty(t, report.Find(check, "unknown"), check)
		assert.Empty(t, report.Find(check, "pass"), check)
	}
	fix := lab.Try(t, "nswatcher", "check", "--fix", "--as", viewer)
	assert.Equal(t, 1, fix.ExitCode)
	assert.Empty(t, fix.Stdout)
}

func TestCheckPreVetsAVersion(t *testing.T) {
	lab.Parallel(t)
	report := check.Run(t, "--pre")
	assert.Zero(t, report.ExitCode)
	report.One(t, "fission-version", "pass", "1.22.0")
	report.One(t, "storage-persistence", "pass", "")
	assert.Empty(t, report.Find("rights", "pass"))

	assert.Contains(t, check.Run(t, "--pre", "--fission-version", "v1.27.0").One(t, "fission-version", "warn", "").Cure, "tenancy.mode=dynamic")
	report = check.Run(t, "--pre", "--fission-version", "1.25.0")
	report.One(t, "fission-version", "fail", "1.25.0 is not supported")
	assert.Equal(t, 1, report.ExitCode)
}
