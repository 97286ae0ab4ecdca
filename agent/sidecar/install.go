package sidecar

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

// Install is a cache of Fission's Deployments. It ignores DaemonSets: only the router can be
// one, and the router is always installed.
type Install struct {
	*mirror.Mirror[*appsv1.Deployment]
}

// NewInstall watches Fission's namespace.
func NewInstall(client kubernetes.Interface, namespace string) Install {
	source := mirror.Select(client.AppsV1().RESTClient(), "deployments", namespace, fission.SvcLabel, "")
	return Install{mirror.New(source, &appsv1.Deployment{}, nil)}
}

// Components lists the components that are installed and not scaled to zero, in the order of fission.Components.
func (i Install) Components() []fission.Component {
	running := map[fission.Component]bool{fission.Executor: true, fission.Router: true}
	for _, deployment := range i.All() {
		if component, known := fission.ComponentOfDeployment(deployment); known && ptr.Deref(deployment.Spec.Replicas, 1) > 0 {
			running[component] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(fission.Components), func(c fission.Component) bool { return !running[c] })
}

// nextStatic lists the static namespaces in the component's pod template, which its next pod will serve.
func (i Install) nextStatic(c fission.Component) []string {
	for _, deployment := range i.All() {
		containers := deployment.Spec.Template.Spec.Containers
		host := slices.IndexFunc(containers, func(container corev1.Container) bool { return container.Name == c.Container })
		if component, _ := fission.ComponentOfDeployment(deployment); host >= 0 && component == c {
			return fission.ContainerEnv(&containers[host]).StaticNamespaces()
		}
	}
	return nil
}
