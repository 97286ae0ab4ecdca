package helm

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/manifest"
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
        (object.spec.?initContainers.orValue([]) + object.spec.containers).filter(c, c.name.startsWith("nswatcher")).all(c,
          !c.?securityContext.?seccompProfile.hasValue() && !c.?securityContext.?runAsUser.hasValue())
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

// checkInstallAgainstAdmission begins with stock Fission, and leaves the chart installed.
func checkInstallAgainstAdmission(t *testing.T) {
	lab.Apply(t, openShiftRules)

	lab.Kubectl(t, "create", "quota", "cpu", "--hard", "limits.cpu=100")
	lab.Kubectl(t, "wait", "quota/cpu", "--for", "jsonpath={.status.used}")
	timer := manifest.PodOf(manifest.Deployment(t, "timer"))
	lab.Kubectl(t, "set", "resources", "deployment/timer", "--limits", "cpu=1")
	assert.Contains(t, check.Await(t, "admission", "fail", "a pod of timer", "--pre").Cure, "set sidecar.resources.limits.cpu in")
	check.Await(t, "admission", "warn", "executor would be refused, with or without the sidecar", "--pre")
	lab.Kubectl(t, "delete", "quota", "cpu")
	lab.Kubectl(t, "rollout", "undo", "deployment/timer")
	require.Equal(t, timer.Spec, manifest.PodOf(manifest.Deployment(t, "timer")).Spec)

	lab.Apply(t, smallContainers)
	const fix = "set sidecar.resources.limits.memory=512Mi"
	assert.Contains(t, check.Await(t, "admission", "fail", "a pod of router", "--pre").Cure, fix)
	values := filepath.Join(t.TempDir(), "values.yaml")
	require.NoError(t, os.WriteFile(values, []byte("\ufeffsidecar:\r\n  resources: {limits: {memory: 512Mi}}\r\n"), 0o600))
	check.Await(t, "admission", "pass", "all 9 components", "--pre", "-f", values)

	router := manifest.Deployment(t, "router").Generation
	lab.Run(t, append([]string{"helm", "install", "nswatcher", lab.Path("charts/nswatcher"), "-n", "fission"}, lab.ChartFlags(t)...)...)
	home := lab.Existing(t, "fission")
	assert.Contains(t, home.WaitEvent("InjectionRefused", "kubewatcher").Message, fix)
	assert.Contains(t, home.WaitEvent("InjectionRefused", "router").Message, fix)
	assert.Equal(t, router, manifest.Deployment(t, "router").Generation, "the router was rolled")
	assert.Contains(t, check.Await(t, "admission", "fail", "a pod of router").Cure, fix)

	lab.Kubectl(t, "delete", "pods", "-l", "svc=kubewatcher")
	assert.Nil(t, lab.SidecarOf(lab.ComponentPod(t, "kubewatcher")), "a lost pod is replaced by a stock one")

	lab.Kubectl(t, "delete", "limitrange", "small")
	lab.Kubectl(t, "delete", "pods", "-l", "svc in (storagesvc,timer)") // They were small enough to be rolled, and have the LimitRange's defaults.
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
		pod, err := manifest.Admit(t, elsewhere.Name, manifest.PodOf(manifest.Deployment(t, "timer")))
		if err == nil {
			assert.Nil(t, lab.SidecarOf(pod))
		}
		return err
	})
}

func checkUnreachableWebhook(t *testing.T) {
	lab.Apply(t, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: fission-statestore-mqt, namespace: fission}}")
	route := func(port string) {
		lab.Kubectl(t, "patch", "service", "nswatcher-injector", "--field-manager", "helm", "-p", `{"spec":{"ports":[{"port":443,"targetPort":`+port+`}]}}`)
		// The API server would keep its open connections.
		lab.Try(t, "ss", "--kill", "dport", "=", ":443")
		lab.Try(t, "conntrack", "-D", "-p", "tcp", "--reply-port-src", "9443")
	}
	defer route(`"https-webhook"`)
	route("1")

	assert.Contains(t, check.Await(t, "admission", "fail", "a pod of executor").Cure, "port 9443")
	unknown := manifest.PodOf(manifest.Deployment(t, "mqtrigger-kafka"))
	unknown.Spec.ServiceAccountName, unknown.Spec.DeprecatedServiceAccount = "fission-statestore-mqt", ""
	_, err := manifest.Admit(t, "fission", unknown)
	require.NoError(t, err, "a component that nswatcher does not know must not depend on the webhook")
}

func TestPlatforms(t *testing.T) {
	lab.Use(t, lab.Install{NoNswatcher: true})
	require.True(t, t.Run("an install that admission would refuse", checkInstallAgainstAdmission))
	t.Run("AKS rewrites the webhook's selector", checkRewrittenSelector)
	t.Run("the API server cannot reach the webhook", checkUnreachableWebhook)
	check.Await(t, "admission", "pass", "all 9 components")
}
