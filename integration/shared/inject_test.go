package shared

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/manifest"
)

func TestInjectGivesWhatTheWebhookGives(t *testing.T) {
	lab.Parallel(t)
	config := manifest.InjectionConfig(t)
	// Without the token's mount, whose name is random, two admissions of one pod are equal.
	admit := func(t *testing.T, pod *corev1.Pod) *corev1.Pod {
		pod.Spec.AutomountServiceAccountToken = new(false)
		admitted, err := manifest.Admit(t, "fission", pod)
		require.NoError(t, err)
		return admitted
	}
	for name, test := range map[string]struct{ version, values, routerPort string }{
		"defaults":  {"1.22", "", "8887"},
		"1.27":      {"1.27", "", "8888"},
		"daemonset": {"1.22", "{router: {deployAsDaemonSet: true}, authentication: {enabled: true}, persistence: {enabled: true, storageType: s3, s3: {bucketName: b}}}", "8887"},
		"no security contexts": {"1.22", `{router: {replicas: 3, securityContext: {enabled: false}}, executor: {securityContext: {enabled: false}},
  openTelemetry: {otlpHeaders: "key=value"}, pprof: {enabled: true}}`, "8887"},
		"custom image and namespaces": {"1.22", `{repository: registry.example, image: team/bundle, imageTag: nightly, imagePullSecrets: [{name: team}],
  defaultNamespace: apps, functionNamespace: functions, builderNamespace: builders, storagesvc: {archivePruner: {enabled: false}}}`, "8887"},
	} {
		t.Run(name, func(t *testing.T) {
			stock := manifest.RenderFission(t, "helm", test.version, test.values).Run(t)
			inject := lab.Command{Args: []string{"nswatcher", "inject", "--config", config}, Stdin: stock}
			injected := inject.Run(t)
			inject.Stdin = injected
			assert.Equal(t, injected, inject.Run(t), "a second pass")

			before, after := strings.Split(stock, "\n---\n"), strings.Split(injected, "\n---\n")
			require.Len(t, after, len(before))
			services := slices.DeleteFunc(slices.Clone(manifest.Services), func(svc string) bool { return svc == "buildermgr" && test.version == "1.27" })
			assert.Len(t, slices.DeleteFunc(after, func(d string) bool { return slices.Contains(before, d) }), len(services), "changed documents")

			stockPods, pods := manifest.Pods(t, stock), manifest.Pods(t, injected)
			for _, svc := range services {
				require.NotNil(t, lab.SidecarOf(pods[svc]), svc)
				assert.Equal(t, pods[svc].Spec.Containers[0].Image, lab.SidecarOf(pods[svc]).Image, svc)
				assert.Equal(t, admit(t, pods[svc]).Spec, admit(t, stockPods[svc]).Spec, svc)
			}
			router := pods["router"].Spec.Containers[0]
			assert.Equal(t, test.routerPort, router.Args[1])
			assert.Equal(t, test.routerPort, router.LivenessProbe.HTTPGet.Port.String())
			assert.Equal(t, "8888", router.ReadinessProbe.HTTPGet.Port.String())
			assert.Equal(t, "false", manifest.Env(&pods["storagesvc"].Spec.Containers[0], "PRUNE_ENABLED"))
		})
	}
}

func TestInjectAndTheInjectorMeetRestrictedPodSecurity(t *testing.T) {
	lab.Parallel(t)
	ns := lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	admit := func(pod *corev1.Pod) error {
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "", ""
		_, err := manifest.Admit(t, ns.Name, pod)
		return err
	}
	injector := manifest.PodOf(manifest.Deployment(t, "nswatcher-injector"))
	lab.Eventually(t, "the injector's pod to be admitted", func() error { return admit(injector) })

	stock := manifest.RenderFission(t, "helm", "1.22", "router: {securityContext: {seccompProfile: {type: RuntimeDefault}}}").Run(t)
	router := manifest.Pods(t, lab.Command{Args: []string{"nswatcher", "inject"}, Stdin: stock}.Run(t))["router"]
	require.ErrorContains(t, admit(router), "PodSecurity", "Fission's own container does not meet it")
	router.Spec.Containers[0].SecurityContext = lab.SidecarOf(router).SecurityContext
	require.NoError(t, admit(router))
}
