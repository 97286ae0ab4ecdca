package unserved

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"nswatcher/internal/fission"
)

// enablingValues holds the Fission Helm value that installs each optional component.
var enablingValues = map[fission.Component]string{
	fission.Kafka:  "kafka.enabled",
	fission.KEDA:   "mqt_keda.enabled",
	fission.Canary: "canaryDeployment.enabled",
}

// installation records which Fission components are installed, and whether KEDA is.
type installation struct {
	deployments map[fission.Component]*appsv1.Deployment
	lacksKEDA   bool
}

func newInstallation(deployments []*appsv1.Deployment, lacksKEDA bool) installation {
	in := installation{deployments: map[fission.Component]*appsv1.Deployment{}, lacksKEDA: lacksKEDA}
	for _, deployment := range deployments {
		if component, ok := fission.ComponentOfDeployment(deployment); ok {
			in.deployments[component] = deployment
		}
	}
	return in
}

// whyNoneCanServe returns "" if any of the components can work. Otherwise it gives the cause and fix for each.
func (in installation) whyNoneCanServe(components []fission.Component) string {
	var causes []string
	for _, component := range components {
		cause := in.whyCannotServe(component)
		if cause == "" {
			return ""
		}
		causes = append(causes, cause)
	}
	return strings.Join(causes, " ")
}

func (in installation) whyCannotServe(component fission.Component) string {
	deployment, installed := in.deployments[component]
	switch {
	case !installed && enablingValues[component] != "":
		return fmt.Sprintf("Fission's %s component is not installed: set %s=true in Fission's Helm values.", component.Name, enablingValues[component])
	case !installed:
		return fmt.Sprintf("Fission's %s component is not installed: restore its Deployment with a Helm upgrade of Fission.", component.Name)
	case deployment.Spec.Replicas != nil && *deployment.Spec.Replicas == 0:
		return fmt.Sprintf("Fission's %s component is scaled to zero: run kubectl scale -n %s deployment/%s --replicas=1.", component.Name, deployment.Namespace, deployment.Name)
	case component == fission.KEDA && in.lacksKEDA:
		return "KEDA is not installed: install it and then create the trigger again, since Fission tries only once."
	default:
		return ""
	}
}
