package injection

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

func configOf(t require.TestingT, document string) Config {
	config, err := ParseConfig([]byte(document))
	require.NoError(t, err)
	return config
}

func httpProbe(path string, port intstr.IntOrString) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: port}}}
}

func stockPod(component fission.Component) *corev1.Pod {
	container := corev1.Container{
		Name: component.Container, Image: "fission-bundle:1", Command: []string{"/fission-bundle"}, Args: []string{"--" + component.Name},
		Env:          []corev1.EnvVar{{Name: fission.DefaultNamespaceEnv, Value: "default"}},
		EnvFrom:      []corev1.EnvFromSource{{Prefix: "EXTRA_"}},
		VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/etc/config"}},
	}
	switch component {
	case fission.Router:
		container.Args = []string{"--routerPort", "8888", "--executorUrl", "http://executor:8888"}
		container.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8888}}
		container.ReadinessProbe, container.LivenessProbe = httpProbe("/router-healthz", intstr.FromInt32(8888)), httpProbe("/router-healthz", intstr.FromInt32(8888))
	case fission.Storage:
		container.Args = []string{"--storageServicePort", "8000"}
		container.Env = append(container.Env, corev1.EnvVar{Name: PrunerEnv, Value: "true"})
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{fission.SvcLabel: component.Svc}},
		Spec:       corev1.PodSpec{ServiceAccountName: component.Account(), Containers: []corev1.Container{container}},
	}
}

func injected(t require.TestingT, config Config, pod *corev1.Pod) (result *corev1.Pod, container, sidecar *corev1.Container) {
	result, err := config.Inject(pod)
	require.NoError(t, err)
	_, container = FissionContainerOf(result)
	return result, container, SidecarOf(result)
}

func TestTheSidecarIsATwinOfTheFissionContainer(t *testing.T) {
	for _, component := range fission.Components {
		t.Run(component.Name, func(t *testing.T) {
			pod, container, sidecar := injected(t, configOf(t, "{image: ours, pullSecrets: [{name: registry}]}"), stockPod(component))

			assert.Equal(t, container.Image, sidecar.Image)
			assert.Equal(t, container.Env, sidecar.Env[:len(container.Env)])
			assert.Equal(t, container.EnvFrom, sidecar.EnvFrom)
			assert.Equal(t, container.VolumeMounts[0], sidecar.VolumeMounts[0])
			assert.Equal(t, []string{"agent", "--component", component.Name}, sidecar.Args[:3])
			assert.Equal(t, slices.Concat(container.Command, container.Args), sidecar.Args[slices.Index(sidecar.Args, "--")+1:])
			assert.Equal(t, "ours", pod.Spec.InitContainers[0].Image)
			assert.Equal(t, []corev1.LocalObjectReference{{Name: "registry"}}, pod.Spec.ImagePullSecrets)
		})
	}
}

func TestOnlyFissionsExecutorDoesNotWaitForItsSidecar(t *testing.T) {
	for _, component := range fission.Components {
		pod, _, sidecar := injected(t, configOf(t, ""), stockPod(component))
		assert.NotNil(t, sidecar.ReadinessProbe.HTTPGet, "the sidecar is not taken for a mesh's proxy")
		if component == fission.Executor {
			assert.Same(t, sidecar, &pod.Spec.Containers[1], "the kubelet starts containers in their order")
			assert.Nil(t, sidecar.RestartPolicy)
		} else {
			assert.Same(t, sidecar, &pod.Spec.InitContainers[1], component.Name)
			assert.Equal(t, new(corev1.ContainerRestartPolicyAlways), sidecar.RestartPolicy, component.Name)
		}
	}
}

func TestTheNativeSidecarOfAnEarlierReleasesExecutorIsReplaced(t *testing.T) {
	want, _, sidecar := injected(t, configOf(t, ""), stockPod(fission.Executor))
	earlier := want.DeepCopy()
	earlier.Spec.InitContainers, earlier.Spec.Containers = append(earlier.Spec.InitContainers, *sidecar), earlier.Spec.Containers[:1]

	got, _, _ := injected(t, configOf(t, ""), earlier)

	assert.Equal(t, want, got)
}

func TestABuilderManagerWithTenancyGetsNoSidecar(t *testing.T) {
	config := configOf(t, "")
	stock := stockPod(fission.BuilderMgr)
	earlier, _, _ := injected(t, config, stock)
	for _, pod := range []*corev1.Pod{stock, earlier} {
		withVariable(fission.TenancyModeEnv, "dynamic")(pod)
	}
	assert.Equal(t, Foreign, config.StateOf(stock))
	assert.Equal(t, Stale, config.StateOf(earlier))
	for _, pod := range []*corev1.Pod{stock, earlier} {
		admitted, err := config.Admit(pod)
		require.NoError(t, err)
		assert.JSONEq(t, string(mustJSON(stock)), string(mustJSON(admitted)))
	}
}

func TestTheRouterMovesBehindTheBridge(t *testing.T) {
	pod := stockPod(fission.Router)
	pod.Spec.Containers[0].LivenessProbe.HTTPGet.Port = intstr.FromString("http")

	pod, container, sidecar := injected(t, configOf(t, "settings: {routes: {drainTimeout: 1m}}"), pod)

	assert.Equal(t, []string{"--routerPort", "8887", "--executorUrl", "http://executor:8888"}, container.Args)
	assert.Equal(t, intstr.FromInt32(8888), container.ReadinessProbe.HTTPGet.Port, "GKE's Ingress reads this probe")
	assert.Equal(t, intstr.FromInt32(8887), container.LivenessProbe.HTTPGet.Port)
	assert.Equal(t, drainCommand, container.Lifecycle.PreStop.Exec.Command)
	assert.EqualValues(t, 70, *pod.Spec.TerminationGracePeriodSeconds)
	assert.Contains(t, container.Env, movedMetrics)
	assert.Subset(t, sidecar.Args, []string{frontRoutesFlag, frontMetricsFlag})
}

func TestTheTimerGetsTimeForItsLastCalls(t *testing.T) {
	pod, _, _ := injected(t, configOf(t, "{}"), stockPod(fission.Timer))
	assert.EqualValues(t, 70, gracePeriodOf(pod))
}

func TestNoPortMovesWhereFissionServesNamespacesItself(t *testing.T) {
	tenancy := stockPod(fission.Router)
	tenancy.Spec.Containers[0].Env = []corev1.EnvVar{{Name: fission.TenancyModeEnv, Value: "dynamic"}}
	for document, stock := range map[string]*corev1.Pod{"": tenancy, "settings: {mode: provision-only}": stockPod(fission.Router)} {
		_, container, sidecar := injected(t, configOf(t, document), stock)

		container.Ports = container.Ports[:1]
		removeFilter(container)
		assert.Equal(t, stock.Spec.Containers[0], *container)
		assert.Equal(t, map[bool]string{true: frontAPIFlag, false: "--"}[stock == tenancy], sidecar.Args[3])
	}
}

func TestThePrunerIsAlwaysTurnedOff(t *testing.T) {
	fromMap := &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{Key: "prune"}}
	for _, was := range []corev1.EnvVar{{Name: "OTHER"}, {Name: PrunerEnv, Value: "true"}, {Name: PrunerEnv, Value: "false"}, {Name: PrunerEnv, ValueFrom: fromMap}} {
		pod := stockPod(fission.Storage)
		pod.Spec.Containers[0].Env = []corev1.EnvVar{was, {Name: fission.TenancyModeEnv, Value: "dynamic"}}

		_, container, sidecar := injected(t, configOf(t, "settings: {mode: provision-only}"), pod)

		assert.Equal(t, "false", fission.ContainerEnv(container)(PrunerEnv))
		assert.Contains(t, sidecar.Env, corev1.EnvVar{Name: names.FissionPrunerEnv, Value: was.Value, ValueFrom: was.ValueFrom})
	}
}

func TestTheKubeletFindsNothingToExpandInTheSettings(t *testing.T) {
	config := configOf(t, `settings: {accounts: {annotations: {note: "$(JWT_SIGNING_KEY) costs $$5"}}}`)
	_, _, sidecar := injected(t, config, stockPod(fission.Executor))

	document := fission.ContainerEnv(sidecar)(names.SettingsEnv)
	assert.NotContains(t, document, "$")
	parsed, err := settings.Parse([]byte(document))
	require.NoError(t, err)
	assert.Equal(t, "$(JWT_SIGNING_KEY) costs $$5", parsed.Accounts.Annotations["note"])
}

func TestAPodThatCannotWorkIsRefused(t *testing.T) {
	pod := stockPod(fission.Router)
	pod.Spec.Containers[0].Args = []string{"--routerPort=9000"}
	_, err := configOf(t, "").Inject(pod)
	require.ErrorContains(t, err, "--routerPort 8888")

	pod.Spec.Containers[0].Command = nil
	_, err = configOf(t, "").Inject(pod)
	require.ErrorContains(t, err, "has no command")
}

func TestStates(t *testing.T) {
	config := configOf(t, "")
	current, _, _ := injected(t, config, stockPod(fission.Timer))
	stranger := stockPod(fission.Router)
	stranger.Spec.ServiceAccountName = "shop"
	optOut := func(component fission.Component, env ...corev1.EnvVar) *corev1.Pod {
		pod := stockPod(component)
		pod.Labels[OptOutLabel], pod.Spec.Containers[0].Env = "false", env
		return pod
	}

	assert.Equal(t, Current, config.StateOf(current))
	assert.Equal(t, Stale, configOf(t, "image: newer").StateOf(current))
	assert.Equal(t, Stale, configOf(t, "settings: {mode: provision-only}").StateOf(current))
	assert.Equal(t, Current, configOf(t, "settings: {workers: 2}").StateOf(current))
	assert.Equal(t, Missing, config.StateOf(stockPod(fission.Timer)))
	assert.Equal(t, Foreign, config.StateOf(stranger))
	assert.Equal(t, OptedOut, config.StateOf(optOut(fission.Router)))
	assert.Equal(t, Missing, config.StateOf(optOut(fission.Storage)), "its pruner is on")
	assert.Equal(t, OptedOut, config.StateOf(optOut(fission.Storage, corev1.EnvVar{Name: PrunerEnv, Value: "false"})))

	admitted, err := config.Admit(optOut(fission.Router))
	require.NoError(t, err)
	want := optOut(fission.Router)
	want.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 5}}}
	assert.Equal(t, want, admitted, "a router that has opted out only stops later")
}

func TestMeshes(t *testing.T) {
	config := configOf(t, "")
	// mesh does what Istio's injector does: it adds a proxy, and leads every HTTP probe through it.
	mesh := func(pod *corev1.Pod, native bool) *corev1.Pod {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
				if probe != nil && probe.HTTPGet != nil {
					*probe = *httpProbe("/app-health/"+container.Name, intstr.FromInt32(15020))
				}
			}
		}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{Name: "mesh-init"})
		if proxy := (corev1.Container{Name: "proxy"}); native {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, proxy)
		} else {
			pod.Spec.Containers = slices.Insert(pod.Spec.Containers, 0, proxy)
		}
		return pod
	}
	for _, native := range []bool{true, false} {
		first, _, _ := injected(t, config, stockPod(fission.Router))
		for order, pod := range map[string]*corev1.Pod{"before ours": mesh(stockPod(fission.Router), native), "after ours": mesh(first, native)} {
			pod, err := config.Admit(pod)
			require.NoError(t, err)

			_, container := FissionContainerOf(pod)
			sidecar := pod.Spec.InitContainers[len(pod.Spec.InitContainers)-1]
			assert.Equal(t, names.Product, sidecar.Name, order)
			assert.Equal(t, "8887", container.Args[1], order)
			assert.Equal(t, intstr.FromInt32(15020), container.ReadinessProbe.HTTPGet.Port, order)
			for _, probe := range []*corev1.Probe{sidecar.ReadinessProbe, sidecar.LivenessProbe} {
				assert.Nil(t, probe.HTTPGet, order)
				assert.NotNil(t, probe.Exec, order)
			}
		}
	}
}

func TestASecondCallKeepsWhatOtherPluginsDid(t *testing.T) {
	config := configOf(t, "")
	pod, _, sidecar := injected(t, config, stockPod(fission.Executor))
	sidecar.Resources.Limits[corev1.ResourceCPU] = resource.MustParse("1")
	pod.Spec.InitContainers[0].Image = "mirror.example/nswatcher"

	again, err := config.Admit(pod)

	require.NoError(t, err)
	assert.Equal(t, pod, again)
}

func TestTheCopierNeverRunsAsRoot(t *testing.T) {
	for podUser, want := range map[int64]*int64{0: new(imageUser), 10001: nil} {
		pod := stockPod(fission.Timer)
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: &podUser}

		pod, _, sidecar := injected(t, configOf(t, ""), pod)

		assert.Equal(t, want, pod.Spec.InitContainers[0].SecurityContext.RunAsUser)
		assert.Nil(t, sidecar.SecurityContext.RunAsUser, "the Fission container must be able to use the sidecar's files")
	}
}

func TestAConfigIsLaidOverTheDefaultsAndItsMistakesAreNamed(t *testing.T) {
	assert.Equal(t, resource.MustParse("128Mi"), configOf(t, "settings: {shards: {memoryBudget: 4Gi}}").Settings.Shards.MemoryCap)

	for document, cause := range map[string]string{
		"imagee: x":                                         "imagee",
		"settings: {workers: 0}":                            "workers must be at least 1",
		"componentResources: {routers: {}}":                 `names "routers"`,
		"resources: {requests: {cpu: 2}, limits: {cpu: 1}}": "sidecar.resources requests 2 of cpu",
		"componentResources: {timer: {requests: {memory: 1Gi}, limits: {memory: 64Mi}}}": "sidecar.componentResources.timer requests 1Gi",
	} {
		_, err := ParseConfig([]byte(document))
		assert.ErrorContains(t, err, cause)
	}
}

func TestNothingIsAddedThatPlatformsRefuse(t *testing.T) {
	stock := stockPod(fission.Timer)
	stock.Annotations = map[string]string{disposableVolumesAnnotation: "cache"}

	pod, _, _ := injected(t, configOf(t, ""), stock)

	for _, container := range pod.Spec.InitContainers {
		assert.Nil(t, container.SecurityContext.RunAsUser, "OpenShift's restricted-v2 assigns the user")
		assert.Nil(t, container.SecurityContext.SeccompProfile, "OpenShift's anyuid allows no profile")
		assert.Nil(t, container.StartupProbe, "some kubelets then fail to restart Fission's container")
	}
	assert.Equal(t, "cache,"+sharedVolume, pod.Annotations[disposableVolumesAnnotation])
	assert.Equal(t, stock.Annotations, WithoutSidecar(pod).Annotations)
}

func TestAStockPodHasOptedOut(t *testing.T) {
	for _, component := range fission.Components {
		pod, _, _ := injected(t, configOf(t, ""), stockPod(component))
		assert.Equal(t, OptedOut, configOf(t, "").StateOf(Stock(pod)), component.Name)
		assert.Nil(t, SidecarOf(Stock(pod)), component.Name)
	}
}
