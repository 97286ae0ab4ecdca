package fission

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"nswatcher/internal/mirror"
)

// Install is a cache of Fission's Deployments. It ignores DaemonSets: only the router can be
// one, and the router is always installed.
type Install struct {
	*mirror.Mirror[*appsv1.Deployment]
}

// NewInstall watches Fission's namespace.
func NewInstall(client kubernetes.Interface, namespace string) Install {
	source := mirror.Select(client.AppsV1().RESTClient(), "deployments", namespace, SvcLabel, "")
	return Install{mirror.New(source, &appsv1.Deployment{}, nil)}
}

// Components lists the components that are installed and not scaled to zero, in the order of Components.
func (i Install) Components() []Component {
	running := map[Component]bool{Executor: true, Router: true}
	for _, deployment := range i.All() {
		if component, known := ComponentOfDeployment(deployment); known && ptr.Deref(deployment.Spec.Replicas, 1) > 0 {
			running[component] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(Components), func(c Component) bool { return !running[c] })
}

// WithSidecars is Components without those that need no sidecar.
func (i Install) WithSidecars() []Component {
	return slices.DeleteFunc(i.Components(), func(c Component) bool {
		env := i.Env(c)
		return env != nil && !c.NeedsSidecar(env)
	})
}

// Env is the environment in the component's pod template, which its next pod will have. It is nil without a Deployment.
func (i Install) Env(c Component) Getenv {
	for _, deployment := range i.All() {
		containers := deployment.Spec.Template.Spec.Containers
		position := slices.IndexFunc(containers, func(container corev1.Container) bool { return container.Name == c.Container })
		if component, _ := ComponentOfDeployment(deployment); position >= 0 && component == c {
			return ContainerEnv(&containers[position])
		}
	}
	return nil
}
