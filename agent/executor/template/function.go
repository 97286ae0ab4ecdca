package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"nswatcher/internal/fission"
)

// Workload is what a newdeploy or container function runs as. The three objects share a name.
type Workload struct {
	// Deployment has no replicas, because the executor and the autoscaler decide them.
	Deployment *appsv1.Deployment
	Service    *corev1.Service
	Autoscaler *autoscalingv2.HorizontalPodAutoscaler
}

// WorkloadName names the objects of a Workload.
func WorkloadName(function *fission.Function) string {
	return nameOf(function.Spec.Invoke.Execution.ExecutorType, function, 17)
}

// Workload returns a function's objects. environment is nil for a container function.
// inputs is the digest for InputsAnnotation, so pods are replaced when it changes.
func (s Settings) Workload(function *fission.Function, environment *fission.Environment, inputs string) (Workload, error) {
	pod, port, err := s.functionPod(function, environment, inputs)
	if err != nil {
		return Workload{}, err
	}
	selector := labels.Merge(FunctionLabels(function), labels.Set{fission.ExecutorTypeLabel: function.Spec.Invoke.Execution.ExecutorType})
	own, usersLabels, usersAnnotations := selector, inherited(function.Labels), inherited(function.Annotations)
	podAnnotations := labels.Set{InputsAnnotation: inputs, RuntimeAnnotation: pod.Containers[0].Name}
	if environment != nil {
		own, usersLabels = labels.Merge(selector, environmentLabels(environment)), inherited(environment.Labels, function.Labels)
		usersAnnotations, podAnnotations = inherited(environment.Annotations, function.Annotations), labels.Merge(inherited(environment.Annotations), podAnnotations)
	}
	all := labels.Merge(usersLabels, own)
	metadata := func(spec string) metav1.ObjectMeta {
		return s.metadata(fission.Functions.Name, function, WorkloadName(function), all, labels.Merge(usersAnnotations, labels.Set{SpecAnnotation: spec}))
	}
	fifth := new(intstr.FromString("20%"))
	// Users' labels and annotations are left out of the digest, so they reach the pods only with the next rollout.
	deployment := &appsv1.Deployment{ObjectMeta: metadata(Digest([]string{own.String(), inputs, s.podDigest(function, environment, inputs)})), Spec: appsv1.DeploymentSpec{
		Selector:             &metav1.LabelSelector{MatchLabels: selector},
		Template:             corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: all, Annotations: podAnnotations}, Spec: pod},
		Strategy:             appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: fifth, MaxUnavailable: fifth}},
		RevisionHistoryLimit: new(int32(0)),
	}}
	service := corev1.ServiceSpec{
		Type: corev1.ServiceTypeClusterIP, Selector: selector,
		Ports: []corev1.ServicePort{{Name: "http-env", Port: 80, TargetPort: intstr.FromInt32(port)}},
	}
	autoscaler := autoscalerOf(function)
	return Workload{
		Deployment: deployment,
		Service:    &corev1.Service{ObjectMeta: metadata(Digest(service)), Spec: service},
		Autoscaler: &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: metadata(Digest(autoscaler)), Spec: autoscaler},
	}, nil
}

// podDigest leaves out the metadata that a newdeploy pod has in its fetcher's command.
func (s Settings) podDigest(function *fission.Function, environment *fission.Environment, inputs string) string {
	bare := &fission.Function{ObjectMeta: metav1.ObjectMeta{Namespace: function.Namespace, Name: function.Name, UID: function.UID}, Spec: function.Spec}
	bare.Spec.Package.Reference.ResourceVersion = ""
	pod, _, _ := s.functionPod(bare, environment, inputs) // It has just worked with the metadata.
	return Digest(pod)
}

func (s Settings) functionPod(function *fission.Function, environment *fission.Environment, inputs string) (_ corev1.PodSpec, port int32, _ error) {
	// Kubernetes replaces these pods, so only the grace period lets their calls finish.
	usualGrace := int64(function.Spec.CallTimeout().Seconds())
	if environment == nil {
		return s.containerPod(function, usualGrace)
	}
	request, err := json.Marshal(Specialize(function, environment, inputs))
	if err != nil {
		return corev1.PodSpec{}, 0, err
	}
	// The kubelet would expand $(NAME) in users' text, so $ is written as a JSON escape.
	flags := []string{"-specialize-on-startup", "-specialize-request", strings.ReplaceAll(string(request), "$", `\u0024`)}
	pod, err := s.runtimePod(environment, corev1.Container{
		Resources: resourcesOf(function, environment), Ports: []corev1.ContainerPort{{Name: "http-env", ContainerPort: fission.RuntimePort}},
	}, graceOf(environment, usualGrace), flags...)
	if err != nil {
		err = fmt.Errorf("its Environment %s is not valid: %w", environment.Name, err)
	}
	return pod, fission.RuntimePort, err
}

// resourcesOf lays the function's CPU and memory over those of its Environment.
func resourcesOf(function *fission.Function, environment *fission.Environment) corev1.ResourceRequirements {
	overlay := func(base, over corev1.ResourceList) corev1.ResourceList {
		merged := corev1.ResourceList{}
		maps.Copy(merged, base)
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if quantity := over[name]; !quantity.IsZero() {
				merged[name] = quantity
			}
		}
		return merged
	}
	resources, own := *environment.Spec.Resources.DeepCopy(), function.Spec.Resources
	resources.Requests, resources.Limits = overlay(resources.Requests, own.Requests), overlay(resources.Limits, own.Limits)
	return resources
}

func (s Settings) containerPod(function *fission.Function, usualGrace int64) (_ corev1.PodSpec, port int32, _ error) {
	given := function.Spec.PodSpec
	if given == nil || len(given.Containers) != 1 || len(given.Containers[0].Ports) != 1 {
		return corev1.PodSpec{}, 0, errors.New("the podspec of a container function must have one container with one port")
	}
	grace := max(ptr.Deref(given.TerminationGracePeriodSeconds, usualGrace), 0)
	base := corev1.Container{Name: given.Containers[0].Name, ImagePullPolicy: s.runtimePullPolicy, Lifecycle: linger(grace), Resources: function.Spec.Resources}
	for _, reference := range slices.Concat(function.Spec.ConfigMaps, function.Spec.Secrets) {
		if reference.Namespace != function.Namespace {
			return corev1.PodSpec{}, 0, fmt.Errorf("a container function cannot use %s of namespace %q: create it in %s", reference.Name, reference.Namespace, function.Namespace)
		}
	}
	for _, reference := range function.Spec.ConfigMaps {
		base.EnvFrom = append(base.EnvFrom, corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: reference.Name}}})
	}
	for _, reference := range function.Spec.Secrets {
		base.EnvFrom = append(base.EnvFrom, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: reference.Name}}})
	}
	pod, err := mergePod(corev1.PodSpec{Containers: []corev1.Container{base}, TerminationGracePeriodSeconds: &grace}, given)
	if err != nil {
		return pod, 0, fmt.Errorf("in its podspec, %w", err)
	}
	capLingering(&pod)
	return pod, given.Containers[0].Ports[0].ContainerPort, nil
}

func autoscalerOf(function *fission.Function) autoscalingv2.HorizontalPodAutoscalerSpec {
	execution := function.Spec.Invoke.Execution
	least := max(execution.MinScale, 1)
	spec := autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment", Name: WorkloadName(function)},
		MinReplicas:    &least, MaxReplicas: max(execution.MaxScale, least), Behavior: execution.Behavior,
	}
	if execution.TargetCPUPercent > 0 && execution.TargetCPUPercent < 100 {
		spec.Metrics = []autoscalingv2.MetricSpec{{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
			Name: corev1.ResourceCPU, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &execution.TargetCPUPercent},
		}}}
	}
	spec.Metrics = append(spec.Metrics, execution.Metrics...)
	return spec
}
