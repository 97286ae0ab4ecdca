package helm

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/manifest"
)

// installUnusualFission changes Fission's pods in many ways at once. The native sidecar stands
// in for a mesh's, though it captures no traffic.
const installUnusualFission = `
repository: lab.local
image: custom-bundle
imageTag: nightly
fetcher: {repository: ghcr.io}
defaultNamespace: static
functionNamespace: fission-function
builderNamespace: fission-builder
additionalFissionNamespaces: []
authentication: {enabled: true, authUsername: admin}
kafka: {enabled: false}
mqt_keda: {enabled: false}
canaryDeployment: {enabled: false}
executor: {securityContext: {runAsUser: 20002, runAsGroup: 20002, fsGroup: 20002}}
router:
  deployAsDaemonSet: true
  securityContext: {enabled: false}
  extraCoreComponentPodConfig:
    initContainers:
      - {name: proxy, image: "lab.local/custom-bundle:nightly", restartPolicy: Always, command: [/fission-bundle]}
`

// installCallWithToken logs in to Fission and waits for the function to answer.
func installCallWithToken(t *testing.T, endpoint lab.Endpoint) {
	t.Helper()
	password := lab.Kubectl(t, "get", "secret", "router", "-o", "go-template={{.data.password | base64decode}}")
	send := func(method, path, body, token string) (lab.Response, error) {
		request, err := http.NewRequestWithContext(t.Context(), method, lab.RouterURL(path), strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		return lab.Do(request)
	}
	lab.Eventually(t, "the function to answer", func() error {
		var login struct{ AccessToken string }
		response, err := send(http.MethodPost, "/auth/login", fmt.Sprintf(`{"username": "admin", "password": %q}`, password), "")
		if err == nil && json.Unmarshal([]byte(response.Body), &login) == nil {
			response, err = send(http.MethodGet, endpoint.Path, "", login.AccessToken)
		}
		if err == nil && response.Body != endpoint.Code {
			err = fmt.Errorf("HTTP %d %s", response.Status, response.Body)
		}
		return err
	})
}

func TestInstallInOtherWays(t *testing.T) {
	install := lab.Install{Namespace: "faas", FissionRelease: "serverless", NoFission: true}
	lab.Use(t, install)
	lab.Dirty(t)
	ns := lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{lab.ManagedLabel: "true"})
	var function lab.Endpoint
	apply := func(t *testing.T, flags ...string) {
		t.Helper()
		render := slices.Concat([]string{"helm", "template", "any-name", lab.Path("charts/nswatcher"), "-n", "faas"}, lab.ChartFlags(t), flags)
		lab.Command{Args: []string{"kubectl", "apply", "-f", "-"}, Stdin: lab.Run(t, render...)}.Run(t)
	}

	t.Run("before an unusual Fission, which is then never rolled", func(t *testing.T) {
		lab.Run(t, lab.Path("integration/cluster"), "image", "lab.local/custom-bundle:nightly", lab.Path("bin/fission-1.22.d/fission-bundle"), "/fission-bundle")
		install.NoFission, install.FissionValues = false, installUnusualFission
		lab.Upgrade(t, install)

		installRequireSidecars(t, true)
		for name, revision := range installRevisions(t, 0) {
			assert.Equal(t, 1, revision, name)
		}
		assert.NotNil(t, lab.SidecarOf(lab.ComponentPod(t, "router")).LivenessProbe.Exec)
		ns.For(t).WaitReady()
		function = ns.Deploy(lab.Function{})
		installCallWithToken(t, function)
	})

	t.Run("its function and builder namespaces are refused", func(t *testing.T) {
		for _, name := range []string{"fission-function", "fission-builder"} {
			theirs := lab.Existing(t, name)
			theirs.Label()
			theirs.WaitCondition(lab.Ready, corev1.ConditionFalse, "NamespaceProtected")
			assert.Equal(t, corev1.EventTypeWarning, theirs.WaitEvent("NamespaceProtected", "").Type)
			require.NoError(t, lab.HasObjects(t.Context(), name, nil))
			theirs.Unlabel()
			theirs.WaitCondition(lab.Ready, "", "")
		}
	})

	t.Run("an uninstall without hooks", func(t *testing.T) {
		tenant := cli.New(t, lab.Abandoned(t, ns.Name))
		tenant.Trigger("", fv1.HTTPTriggerSpec{RelativeURL: "/web", CreateIngress: true, FunctionReference: lab.Ref(function.Name)})
		tenant.Build(tenant.Environment("", lab.WithBuilder).Name)
		tenant.WaitPods("owner=buildermgr", 1)
		require.NotEmpty(t, lab.Kubectl(t, "get", "ingresses", "-o", "name"))

		lab.Run(t, "helm", "uninstall", "nswatcher", "-n", "faas", "--no-hooks")
		lab.Kubectl(t, "set", "env", "deployment/storagesvc", "PRUNE_ENABLED=false")
		lab.Kubectl(t, "rollout", "restart", "deployment,daemonset", "-l", installSelector)
		lab.Settle(t)

		installRequireSidecars(t, false)
		requireFissionsPruner(t, false)
		// Fission's DaemonSet stops its one router before it starts the next, and kube-proxy may not have found the new one yet.
		lab.Eventually(t, "the stock router to answer 404", func() error { return lab.Answers(function.Path, http.StatusNotFound, "") })

		manual := lab.Scripts(t, "operate.md", strings.NewReplacer("NAME", ns.Name, "-n fission", "-n faas").Replace)
		lab.Run(t, "bash", "-ec", manual["Uninstall"]+manual["What remains"])
		assert.Empty(t, ns.For(t).Get().Status.Conditions)
		assert.Equal(t, "serviceaccount/default\n", lab.Run(t, "kubectl", "-n", ns.Name, "get", "deployments,services,hpa,serviceaccounts,roles,rolebindings", "-o", "name"))
		assert.Empty(t, lab.Kubectl(t, "get", "ingresses", "-o", "name"))
		assert.NotContains(t, lab.Kubectl(t, "get", "leases,configmaps,validatingadmissionpolicies,validatingadmissionpolicybindings", "-o", "name"), "nswatcher")
	})

	t.Run("applied twice, it rolls Fission once and keeps its certificate", func(t *testing.T) {
		want := installRevisions(t, 1)
		apply(t)
		lab.Kubectl(t, "rollout", "status", "deployment", "nswatcher-injector", "--timeout=2m")
		bundle := installBundle(t)
		apply(t)
		lab.Settle(t)

		installRequireSidecars(t, true)
		assert.Equal(t, want, installRevisions(t, 0))
		assert.NotEmpty(t, bundle)
		assert.Equal(t, bundle, installBundle(t))
		installCallWithToken(t, function)
	})

	t.Run("a value leaves the rolling to the user", func(t *testing.T) {
		want := installRevisions(t, 0)
		apply(t, "--set", "injector.rollFission=false,sidecar.resources.requests.memory=40Mi")
		lab.Eventually(t, "the old injectors to go", func() error {
			if pods := lab.Kubectl(t, "get", "pods", "-l", "app.kubernetes.io/component=injector", "-o", "jsonpath={..args}"); strings.Contains(pods, "--roll-fission=true") {
				return fmt.Errorf("their arguments are %s", pods)
			}
			return nil
		})

		lab.Kubectl(t, "rollout", "restart", "deployment/timer")
		lab.Kubectl(t, "rollout", "status", "deployment/timer", "--timeout=2m")

		want["timer"]++
		assert.Equal(t, want, installRevisions(t, 0))
		assert.Equal(t, "40Mi", lab.SidecarOf(lab.ComponentPod(t, "timer")).Resources.Requests.Memory().String())
	})

	t.Run("with no webhook, through the post-renderer", func(t *testing.T) {
		lab.Kubectl(t, "delete", "mutatingwebhookconfiguration", "nswatcher-injector")
		apply(t, "--set", "injector.webhook.enabled=false")
		lab.Command{Env: manifest.InstallPlugin(t), Args: []string{
			"helm", "upgrade", "serverless", lab.FissionChart("1.22"), "-n", "faas", "--reuse-values", "--force-conflicts",
			"--post-renderer=nswatcher", "--post-renderer-args=--config=" + manifest.InjectionConfig(t),
		}}.Run(t)
		lab.Settle(t)

		installRequireSidecars(t, true)
		assert.NotNil(t, lab.SidecarOf(manifest.PodOf(manifest.Deployment(t, "executor"))))
		installCallWithToken(t, function)
	})
}
