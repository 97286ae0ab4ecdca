package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

// openShiftRules refuses what the SCC anyuid or the SCC restricted-v2 would.
const openShiftRules = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: like-openshift}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: fission}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
    - expression: object.spec.?securityContext.?runAsUser.orValue(0) != 65532
    - expression: >-
        object.spec.?initContainers.orValue([]).all(c, !c.?securityContext.?seccompProfile.hasValue() && !c.?securityContext.?runAsUser.hasValue())
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: like-openshift}
spec: {policyName: like-openshift, validationActions: [Deny]}
`

const smallContainers = `
apiVersion: v1
kind: LimitRange
metadata: {name: small, namespace: fission}
spec:
  limits: [{type: Container, max: {memory: 512Mi}, defaultRequest: {memory: 16Mi}}]
`

// awaitFinding repeats the check until it has such a finding, because admission takes up new rules a moment later.
func awaitFinding(t *testing.T, check, status, text string, args ...string) checkFinding {
	t.Helper()
	var found []checkFinding
	lab.Eventually(t, fmt.Sprintf("a %s of %s about %q", status, check, text), func() error {
		report := checkRun(t, args...)
		if found = slices.DeleteFunc(report.find(check, status), func(f checkFinding) bool { return !strings.Contains(f.Message, text) }); len(found) == 0 {
			return fmt.Errorf("the report is %+v", report)
		}
		return nil
	})
	return found[0]
}

// checkInstallAgainstAdmission begins with stock Fission, and leaves the chart installed.
func checkInstallAgainstAdmission(t *testing.T) {
	lab.Apply(t, openShiftRules)

	installKubectl(t, "create", "quota", "cpu", "--hard", "limits.cpu=100")
	installKubectl(t, "wait", "quota/cpu", "--for", "jsonpath={.status.used}")
	timer := injectPodOf(installDeployment(t, "timer"))
	installKubectl(t, "set", "resources", "deployment/timer", "--limits", "cpu=1")
	assert.Contains(t, awaitFinding(t, "admission", "fail", "a pod of timer", "--pre").Cure, "set sidecar.resources.limits.cpu in")
	awaitFinding(t, "admission", "warn", "executor would be refused, with or without the sidecar", "--pre")
	installKubectl(t, "delete", "quota", "cpu")
	installKubectl(t, "rollout", "undo", "deployment/timer")
	require.Equal(t, timer.Spec, injectPodOf(installDeployment(t, "timer")).Spec)

	lab.Apply(t, smallContainers)
	const fix = "set sidecar.resources.limits.memory=512Mi"
	assert.Contains(t, awaitFinding(t, "admission", "fail", "a pod of router", "--pre").Cure, fix)
	values := filepath.Join(t.TempDir(), "values.yaml")
	require.NoError(t, os.WriteFile(values, []byte("\ufeffsidecar:\r\n  resources: {limits: {memory: 512Mi}}\r\n"), 0o600))
	awaitFinding(t, "admission", "pass", "all 9 components", "--pre", "-f", values)

	router := installDeployment(t, "router").Generation
	lab.Run(t, append([]string{"helm", "install", "nswatcher", lab.Path("charts/nswatcher"), "-n", "fission"}, lab.ChartFlags(t)...)...)
	home := lab.Existing(t, "fission")
	assert.Contains(t, home.WaitEvent("InjectionRefused", "timer").Message, fix)
	assert.Contains(t, home.WaitEvent("InjectionRefused", "router").Message, fix)
	assert.Equal(t, router, installDeployment(t, "router").Generation, "the router was rolled")
	assert.Contains(t, awaitFinding(t, "admission", "fail", "a pod of router").Cure, fix)

	installKubectl(t, "delete", "pods", "-l", "svc=timer")
	assert.Nil(t, injectSidecar(lab.ComponentPod(t, "timer")), "a lost pod is replaced by a stock one")

	installKubectl(t, "delete", "limitrange", "small")
	installKubectl(t, "delete", "pods", "-l", "svc=storagesvc") // It was small enough to be rolled, and has the LimitRange's defaults.
	lab.Upgrade(t, lab.Install{})
	installRequireSidecars(t, true)
}

func checkRewrittenSelector(t *testing.T) {
	lab.Run(t, "kubectl", "patch", "mutatingwebhookconfiguration", "nswatcher-injector", "--field-manager", "admissionsenforcer", "-p",
		`{"webhooks":[{"name":"inject.nswatcher.fission.io","namespaceSelector":{"matchExpressions":[{"key":"control-plane","operator":"DoesNotExist"}]}}]}`)

	lab.Run(t, "helm", "upgrade", "nswatcher", lab.Path("charts/nswatcher"), "-n", "fission", "--reuse-values")

	elsewhere := lab.NewNamespace(t)
	lab.Run(t, "kubectl", "create", "serviceaccount", "fission-timer", "-n", elsewhere.Name)
	lab.Eventually(t, "a pod like Fission's in another namespace", func() error {
		pod, err := injectAdmit(t, elsewhere.Name, injectPodOf(installDeployment(t, "timer")))
		if err == nil {
			assert.Nil(t, injectSidecar(pod))
		}
		return err
	})
}

func checkUnreachableWebhook(t *testing.T) {
	lab.Apply(t, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: fission-statestore-mqt, namespace: fission}}")
	route := func(port string) {
		installKubectl(t, "patch", "service", "nswatcher-injector", "--field-manager", "helm", "-p", `{"spec":{"ports":[{"port":443,"targetPort":`+port+`}]}}`)
		// The API server would keep its open connections.
		lab.Try(t, "ss", "--kill", "dport", "=", ":443")
		lab.Try(t, "conntrack", "-D", "-p", "tcp", "--reply-port-src", "9443")
	}
	defer route(`"https-webhook"`)
	route("1")

	assert.Contains(t, awaitFinding(t, "admission", "fail", "a pod of executor").Cure, "port 9443")
	unknown := injectPodOf(installDeployment(t, "mqtrigger-kafka"))
	unknown.Spec.ServiceAccountName, unknown.Spec.DeprecatedServiceAccount = "fission-statestore-mqt", ""
	_, err := injectAdmit(t, "fission", unknown)
	require.NoError(t, err, "a component that nswatcher does not know must not depend on the webhook")
}

func TestPlatforms(t *testing.T) {
	lab.Use(t, lab.Install{NoNswatcher: true})
	require.True(t, t.Run("an install that admission would refuse", checkInstallAgainstAdmission))
	t.Run("AKS rewrites the webhook's selector", checkRewrittenSelector)
	t.Run("the API server cannot reach the webhook", checkUnreachableWebhook)
	awaitFinding(t, "admission", "pass", "all 9 components")
}

func TestTheInjectorCreatesPodsOnlyAsDryRuns(t *testing.T) {
	lab.Parallel(t)
	pods := lab.As(t, lab.Account("fission", "nswatcher-injector")).Kube.CoreV1().Pods("fission")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "own"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "own", Image: lab.EnvImage}}}}

	_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(t, err)
	_, err = pods.Create(t.Context(), pod, metav1.CreateOptions{})
	require.ErrorContains(t, err, "only as dry runs")
}

// A private cluster's control plane cannot use the proxy, and some users may not forward ports.
func TestTheCommandsReachPodsByEitherWay(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	ns.Serve(lab.Function{})
	for _, way := range []string{"portforward", "proxy"} {
		user := ns.Name + "-" + way
		lab.Apply(t, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules:
  - {apiGroups: ["", apps, fission.io, coordination.k8s.io], resources: [namespaces, configmaps, pods, deployments, daemonsets, httptriggers, leases], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/%[2]s], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %[1]s}]
`, user, way))
		lab.Eventually(t, "the status through pods/"+way, func() error {
			if result := lab.Try(t, "nswatcher", "status", ns.Name, "-o", "json", "--as", user); result.Stderr != "" || !strings.Contains(result.Stdout, `"state": "serving"`) {
				return errors.New(result.String())
			}
			return nil
		})
		checkRun(t, ns.Name, "--as", user).one(t, "shards", "pass", "executor shard")
	}
}
