package executor

import (
	"cmp"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/metadata"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

// Watches caches the objects from which function pods are made, and those pods, in all namespaces.
type Watches struct {
	Functions    *mirror.Mirror[*fission.Function]
	Environments *mirror.Mirror[*fission.Environment]
	Packages     fission.PackageWatch
	Deployments  *mirror.Mirror[*appsv1.Deployment]
	Pods         *mirror.Mirror[*corev1.Pod]

	// The rest are nil where Fission's own executor serves the managed namespaces.
	services    *mirror.Mirror[*corev1.Service]
	autoscalers *mirror.Mirror[*autoscalingv2.HorizontalPodAutoscaler]
	// fissionPods has the routers and the standbys.
	fissionPods *mirror.Mirror[*corev1.Pod]
	metadata    metadata.Interface
}

func (e *Executor) watch() (err error) {
	if e.Functions, err = fission.Functions.MirrorWith(e.Config, nil); err != nil {
		return err
	}
	if e.Environments, err = fission.Environments.MirrorWith(e.Config, nil); err != nil {
		return err
	}
	if e.Packages, err = fission.WatchPackages(e.Config); err != nil {
		return err
	}
	core := e.Client.CoreV1().RESTClient()
	e.Deployments = mirror.New(mirror.Select(e.Client.AppsV1().RESTClient(), "deployments", "", fission.FunctionSelector, ""), &appsv1.Deployment{}, trimDeployment)
	e.Pods = mirror.New(mirror.Select(core, "pods", "", fission.FunctionSelector, ""), &corev1.Pod{}, TrimPod)
	e.Tasks.Watch(e.Deployments, e.Pods)
	if e.Serving != fission.BySidecars {
		e.Tasks.WatchInBackground(e.Functions, e.Environments, e.Packages)
		return nil
	}

	if e.metadata, err = metadata.NewForConfig(e.Config); err != nil {
		return err
	}
	e.services = mirror.New(mirror.Select(core, "services", "", fission.FunctionSelector, ""), &corev1.Service{}, trimService)
	e.autoscalers = mirror.New(mirror.Select(e.Client.AutoscalingV2().RESTClient(), "horizontalpodautoscalers", "", fission.FunctionSelector, ""),
		&autoscalingv2.HorizontalPodAutoscaler{}, trimAutoscaler)
	e.fissionPods = mirror.New(mirror.Select(core, "pods", e.Pod.Namespace, "", ""), &corev1.Pod{}, func(pod *corev1.Pod) { pod.Spec = corev1.PodSpec{} })
	e.Tasks.Watch(e.Functions, e.Environments, e.Packages, e.services, e.autoscalers, e.fissionPods)
	e.handleChanges()
	return nil
}

func (e *Executor) handleChanges() {
	inTerm := func(handle func(*term, string)) func(string) {
		return func(namespace string) {
			if t := e.term.Load(); t != nil {
				handle(t, namespace)
			}
		}
	}
	everything, pods := inTerm((*term).review), inTerm(func(t *term, namespace string) { t.podWork.Add(namespace) })
	e.Namespaces.OnChange(everything)
	e.Functions.OnNamespaceChange(everything)
	e.Environments.OnNamespaceChange(everything)
	e.Packages.OnNamespaceChange(everything)
	e.services.OnNamespaceChange(everything)
	e.Pods.OnNamespaceChange(pods)
	e.Deployments.OnNamespaceChange(pods)
	onEdit(e.Deployments, everything)
	onEdit(e.autoscalers, everything)
	e.fissionPods.OnNamespaceChange(inTerm(func(t *term, _ string) { t.routers.changed.Broadcast() }))
	e.Functions.OnChange(func(before, after *fission.Function) {
		if after == nil {
			e.metrics.drop(before.Namespace, before.Name)
		}
	})
}

// onEdit leaves out the frequent changes of an object's status.
func onEdit[T mirror.Object](objects *mirror.Mirror[T], handle func(namespace string)) {
	var none T
	objects.OnChange(func(before, after T) {
		if before == none || after == none || before.GetGeneration() != after.GetGeneration() ||
			!maps.Equal(before.GetLabels(), after.GetLabels()) || !maps.Equal(before.GetAnnotations(), after.GetAnnotations()) {
			handle(cmp.Or(after, before).GetNamespace())
		}
	})
}
