package fission

import (
	"fmt"
)

// The kinds that need a component other than the executor and the router.
var (
	EnvironmentNeeds  = kindOf(Environments, ofEnvironment)
	PackageNeeds      = kindOf(Packages, ofPackage)
	TimeTriggerNeeds  = kindOf(Kind[struct{}]{Name: "TimeTrigger", Resource: "timetriggers"}, ofTimeTrigger)
	WatchTriggerNeeds = kindOf(Kind[watchSpec]{Name: "KubernetesWatchTrigger", Resource: "kuberneteswatchtriggers"}, ofWatchTrigger)
	QueueTriggerNeeds = kindOf(Kind[queueSpec]{Name: "MessageQueueTrigger", Resource: "messagequeuetriggers"}, ofQueueTrigger)
	CanaryNeeds       = kindOf(Kind[struct{}]{Name: "CanaryConfig", Resource: "canaryconfigs"}, ofCanaryConfig)

	AllNeeds = []NeedKind{EnvironmentNeeds, PackageNeeds, TimeTriggerNeeds, WatchTriggerNeeds, QueueTriggerNeeds, CanaryNeeds}
	// NeedsWithoutPackages is what the injector may read: Packages hold tenants' code.
	NeedsWithoutPackages = []NeedKind{EnvironmentNeeds, TimeTriggerNeeds, WatchTriggerNeeds, QueueTriggerNeeds, CanaryNeeds}
)

// canaryPending is the status of a CanaryConfig that is in progress.
const canaryPending = "pending"

type watchSpec struct {
	Namespace string `json:"namespace"`
}

type queueSpec struct {
	Kind string `json:"mqtkind"`
	Type string `json:"messageQueueType"`
}

func servedBy(components ...Component) Need { return Need{ServedBy: components} }

func ofEnvironment(environment *Environment) Need {
	if !environment.Spec.HasBuilder() {
		return Need{}
	}
	return servedBy(BuilderMgr)
}

func ofPackage(p *Package) Need {
	var need Need
	switch p.Status.Build {
	// Without Fission's webhook, the builder manager sets a Package's first status.
	case "":
		return servedBy(BuilderMgr)
	case BuildPending, BuildRunning:
		need = servedBy(BuilderMgr)
		need.Underway = p.Status.Build == BuildRunning
	case BuildFailed:
	default:
		return Need{}
	}
	if environmentNamespace := p.Spec.Environment.Namespace; environmentNamespace != p.Namespace {
		need.Impossible = fmt.Sprintf(
			"This Package cannot be built: its Environment is in namespace %q, and a managed namespace can build only with its own Environments. Create the Environment in %s and refer to it from the Package.",
			environmentNamespace, p.Namespace)
	}
	return need
}

func ofTimeTrigger(*Object[struct{}]) Need { return servedBy(Timer) }

func ofWatchTrigger(trigger *Object[watchSpec]) Need {
	if watched := trigger.Spec.Namespace; watched != trigger.Namespace {
		return Need{Impossible: fmt.Sprintf(
			"This trigger will not fire: it watches namespace %q, and a managed namespace may watch only itself. Create it again with spec.namespace: %s.",
			watched, trigger.Namespace)}
	}
	return servedBy(KubeWatcher)
}

func ofQueueTrigger(trigger *Object[queueSpec]) Need {
	return servedBy(QueueComponents(trigger.Spec.Kind, trigger.Spec.Type)...)
}

// QueueComponents lists the components that act on a MessageQueueTrigger with that mqtkind and messageQueueType.
func QueueComponents(kind, queueType string) []Component {
	switch {
	case kind == "fission":
		return []Component{Kafka}
	case kind == "" && queueType == "kafka":
		return []Component{Kafka, KEDA}
	default:
		return []Component{KEDA}
	}
}

func ofCanaryConfig(config *Object[struct{}]) Need {
	if config.Status.Canary != canaryPending {
		return Need{}
	}
	return servedBy(Canary)
}
