package shared

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilrand "k8s.io/apimachinery/pkg/util/rand"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

// dice makes the same choices for the same case. In case 0 every option is taken, and in case 1 none.
type dice struct {
	*rand.Rand
	number int
}

func (d dice) maybe(change func()) {
	if d.number == 0 || d.number > 1 && d.IntN(2) == 0 {
		change()
	}
}

func TestExecutorMakesTheObjectsThatStockMakes(t *testing.T) {
	lab.Parallel(t)
	// Fission shortens the names of objects by the length of their namespace's, so that is the same here.
	managed := lab.CreateNamespace(t, "t"+utilrand.String(len(lab.StaticNamespace)-1), map[string]string{lab.ManagedLabel: "true"})
	managed.WaitReady()
	// Fission makes an autoscaler only once a pod is ready, so functions cost more than pools, whose pods are not scheduled.
	for seed, executor := range []struct {
		kind  fv1.ExecutorType
		cases int
	}{{fv1.ExecutorTypePoolmgr, 8}, {fv1.ExecutorTypeNewdeploy, 4}, {fv1.ExecutorTypeContainer, 3}} {
		for number := range executor.cases {
			t.Run(fmt.Sprint(executor.kind, number), func(t *testing.T) {
				name := "f" + utilrand.String(7) + strings.Repeat("-long", 5*(number%2))
				create := func(ns *lab.Namespace) owners {
					return dice{rand.New(rand.NewPCG(uint64(seed), uint64(number))), number}.create(t, ns, executor.kind, name)
				}
				theirs, ours := create(lab.Static(t)), create(managed.For(t))
				defer managed.For(t).Kubectl("delete", "functions,environments", "--all", "--wait=false")

				want, got := theirs.awaitObjects(t), ours.awaitObjects(t)

				want.applyIntendedDifferences(theirs)
				assert.Equal(t, want.describe(t, theirs), got.describe(t, ours))
			})
		}
	}
}

func (d dice) create(t *testing.T, ns *lab.Namespace, executor fv1.ExecutorType, name string) owners {
	made := owners{namespace: ns.Name, executor: executor}
	if executor != fv1.ExecutorTypeContainer {
		made.environment = ns.Environment(name, func(e *fv1.Environment) {
			d.editEnvironment(e)
			if executor == fv1.ExecutorTypePoolmgr {
				d.editPool(e)
			}
		})
	}
	if executor != fv1.ExecutorTypePoolmgr {
		user := cli.New(t, ns)
		user.PutSecret(name, "secret")
		user.PutConfigMap(name, "setting")
		made.function = ns.Function(lab.Function{Name: name, Code: "text", Executor: executor, Environment: name, Edit: d.editFunction})
	}
	return made
}

func (d dice) editMetadata(meta *metav1.ObjectMeta, owner string) {
	d.maybe(func() { meta.Labels["example.com/"+owner], meta.Labels["example.com/both"] = "set", owner })
	d.maybe(func() { meta.Annotations = map[string]string{"example.com/" + owner: "set", "example.com/both": owner} })
}

func (d dice) resources() (r corev1.ResourceRequirements) {
	draw := func(least int) corev1.ResourceList {
		list := corev1.ResourceList{}
		d.maybe(func() { list[corev1.ResourceCPU] = resource.MustParse(fmt.Sprint(least+d.IntN(9), "m")) })
		d.maybe(func() { list[corev1.ResourceMemory] = resource.MustParse(fmt.Sprint(least+d.IntN(9), "Mi")) })
		return list
	}
	return corev1.ResourceRequirements{Requests: draw(1), Limits: draw(900)}
}

func (d dice) container(name, variable string) corev1.Container {
	c := corev1.Container{Name: name}
	d.maybe(func() { c.Env = []corev1.EnvVar{{Name: variable, Value: fmt.Sprint(d.Int())}} })
	d.maybe(func() { c.ImagePullPolicy = corev1.PullNever })
	d.maybe(func() { c.SecurityContext = &corev1.SecurityContext{AllowPrivilegeEscalation: new(false)} })
	return c
}

// editPod changes a podspec whose first container runs the function. It sets no field that Fission drops.
func (d dice) editPod(pod *corev1.PodSpec) {
	d.maybe(func() {
		pod.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}}
	})
	d.maybe(func() {
		pod.Tolerations = []corev1.Toleration{{Key: "example.com/spot", Operator: corev1.TolerationOpExists}}
	})
	d.maybe(func() { pod.HostAliases = []corev1.HostAlias{{IP: "127.0.0.1", Hostnames: []string{"database"}}} })
	d.maybe(func() { pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "from-podspec"}} })
	d.maybe(func() {
		pod.SecurityContext = &corev1.PodSecurityContext{SupplementalGroups: []int64{int64(1 + d.IntN(1000))}}
	})
	d.maybe(func() { pod.EnableServiceLinks = new(false) })
	d.maybe(func() { pod.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"} })
}

func (d dice) editEnvironment(e *fv1.Environment) {
	d.editMetadata(&e.ObjectMeta, "environment")
	e.Spec.Poolsize, e.Spec.TerminationGracePeriod, e.Spec.Resources = 0, 0, d.resources()
	d.maybe(func() { e.Spec.TerminationGracePeriod = int64(1 + d.IntN(5)) })
	d.maybe(func() { e.Spec.ImagePullSecret = "from-environment" })
	d.maybe(func() { e.Spec.KeepArchive = true })
	d.maybe(func() { e.Spec.Runtime.Container = new(d.container("", "FROM_CONTAINER")) })
	d.maybe(func() {
		e.Spec.Runtime.PodSpec = &corev1.PodSpec{Containers: []corev1.Container{d.container(e.Name, "FROM_PODSPEC")}}
		d.editPod(e.Spec.Runtime.PodSpec)
		d.maybe(func() {
			e.Spec.Runtime.PodSpec.Containers = append(e.Spec.Runtime.PodSpec.Containers, d.container("fetcher", "FOR_FETCHER"))
		})
	})
}

// editPool also makes the changes with which a pod would not start.
func (d dice) editPool(e *fv1.Environment) {
	e.Spec.Version, e.Spec.Poolsize = 3-d.number%3, 1+d.IntN(2)
	if e.Spec.Runtime.PodSpec == nil {
		lab.Unschedulable(e)
	}
	pod := e.Spec.Runtime.PodSpec
	pod.NodeSelector = map[string]string{"lab.local/absent": "true"}
	d.maybe(func() { e.Spec.AllowedFunctionsPerContainer = fv1.AllowedFunctionsPerContainerInfinite })
	d.maybe(func() {
		pod.Containers = append(pod.Containers, corev1.Container{Name: "beside", Image: "lab.local/beside:1"})
	})
	d.maybe(func() {
		pod.InitContainers = []corev1.Container{{Name: "before", Image: lab.EnvImage, Args: []string{"prepare"}}}
	})
	if container := e.Spec.Runtime.Container; container != nil {
		d.maybe(func() { container.Command, container.Args = []string{"/serve"}, []string{"--verbose"} })
		d.maybe(func() { container.Ports = []corev1.ContainerPort{{Name: "metrics", ContainerPort: 9090}} })
		d.maybe(func() { container.Resources = d.resources() })
	}
}

func (d dice) editFunction(f *fv1.Function) {
	d.editMetadata(&f.ObjectMeta, "function")
	f.Spec.Resources, f.Spec.FunctionTimeout = d.resources(), 2+d.IntN(5)
	d.maybe(func() { f.Spec.Secrets = []fv1.SecretReference{{Namespace: f.Namespace, Name: f.Name}} })
	d.maybe(func() { f.Spec.ConfigMaps = []fv1.ConfigMapReference{{Namespace: f.Namespace, Name: f.Name}} })
	if f.Spec.PodSpec != nil {
		d.editPod(f.Spec.PodSpec)
	} else {
		d.maybe(func() { f.Spec.Package.FunctionName = "main.handler" })
	}
	execution := &f.Spec.InvokeStrategy.ExecutionStrategy
	d.maybe(func() { execution.MinScale, execution.MaxScale = 1, 1+d.IntN(5) })
	d.maybe(func() { execution.TargetCPUPercent = 1 + d.IntN(99) }) //nolint:staticcheck // Fission still reads it.
	d.maybe(func() {
		execution.Metrics = []autoscalingv2.MetricSpec{{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
			Name: corev1.ResourceMemory, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(1 + d.Int32N(99))},
		}}}
	})
	d.maybe(func() {
		execution.Behavior = &autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleDown: &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(d.Int32N(600))}}
	})
}
