package fission

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Component is one of Fission's Deployments that can get the sidecar.
type Component struct {
	// Name is the suffix of the component's ServiceAccount, and of our objects for it.
	Name string
	// Container is the name of the Fission container in the component's pods.
	Container string
	// Svc is the value of the label "svc" on the pods and on their Deployment.
	Svc string
	// ServesNamespaces is false for a component whose work belongs to no namespace.
	ServesNamespaces bool
	// Scraped is true if Fission's Prometheus monitors scrape the Fission container.
	Scraped bool
}

// The components.
var (
	Executor    = Component{Name: "executor", Container: "executor", Svc: "executor", ServesNamespaces: true, Scraped: true}
	Router      = Component{Name: "router", Container: "router", Svc: "router", ServesNamespaces: true, Scraped: true}
	BuilderMgr  = Component{Name: "buildermgr", Container: "buildermgr", Svc: "buildermgr", ServesNamespaces: true, Scraped: true}
	Timer       = Component{Name: "timer", Container: "timer", Svc: "timer", ServesNamespaces: true}
	KubeWatcher = Component{Name: "kubewatcher", Container: "kubewatcher", Svc: "kubewatcher", ServesNamespaces: true}
	Kafka       = Component{Name: "kafka", Container: "mqtrigger", Svc: "mqtrigger", ServesNamespaces: true, Scraped: true}
	KEDA        = Component{Name: "keda", Container: "mqtrigger-keda", Svc: "mqtrigger-keda", ServesNamespaces: true}
	Canary      = Component{Name: "canaryconfig", Container: "canaryconfig", Svc: "canaryconfig", ServesNamespaces: true}
	Storage     = Component{Name: "storagesvc", Container: "storagesvc", Svc: "storagesvc"}

	Components = []Component{Executor, Router, BuilderMgr, Timer, KubeWatcher, Kafka, KEDA, Canary, Storage}
)

// SvcLabel is the label that says which component a Fission pod belongs to.
const SvcLabel = "svc"

// Account is the component's ServiceAccount in Fission's namespace.
func (c Component) Account() string { return "fission-" + c.Name }

// Title is the capitalized name, for use in a condition's type.
func (c Component) Title() string { return strings.ToUpper(c.Name[:1]) + c.Name[1:] }

// ComponentNamed finds a component by its Name.
func ComponentNamed(name string) (Component, bool) {
	for _, c := range Components {
		if c.Name == name {
			return c, true
		}
	}
	return Component{}, false
}

// ComponentOf finds the component that a pod with these labels and this ServiceAccount belongs to.
// The label is not enough, because later versions of Fission give it to new components too.
func ComponentOf(set labels.Set, serviceAccount string) (Component, bool) {
	if c, known := ComponentLabelled(set); known && c.Account() == serviceAccount {
		return c, true
	}
	return Component{}, false
}

// ComponentLabelled is ComponentOf for a pod that is known to have the sidecar.
func ComponentLabelled(set labels.Set) (Component, bool) {
	for _, c := range Components {
		if c.Svc == set[SvcLabel] {
			return c, true
		}
	}
	return Component{}, false
}

// ComponentOfDeployment is ComponentOf for a Deployment.
func ComponentOfDeployment(deployment *appsv1.Deployment) (Component, bool) {
	return ComponentOf(deployment.Labels, deployment.Spec.Template.Spec.ServiceAccountName)
}

// NeedsSidecar is false for the builder manager of a Fission with tenancy, which builds tenants' Packages itself.
// env is that of the Fission container.
func (c Component) NeedsSidecar(env Getenv) bool { return c != BuilderMgr || env(TenancyModeEnv) == "" }
