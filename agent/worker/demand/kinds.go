package demand

import (
	"fmt"

	"nswatcher/internal/fission"
)

// The kinds that need a component other than the executor and the router.
var (
	Environments  = kindOf(fission.Environments, ofEnvironment)
	Packages      = kindOf(fission.Kind[packageSpec]{Name: "Package", Resource: "packages"}, ofPackage)
	TimeTriggers  = kindOf(fission.Kind[struct{}]{Name: "TimeTrigger", Resource: "timetriggers"}, ofTimeTrigger)
	WatchTriggers = kindOf(fission.Kind[watchSpec]{Name: "KubernetesWatchTrigger", Resource: "kuberneteswatchtriggers"}, ofWatchTrigger)
	QueueTriggers = kindOf(fission.Kind[queueSpec]{Name: "MessageQueueTrigger", Resource: "messagequeuetriggers"}, ofQueueTrigger)
	CanaryConfigs = kindOf(fission.Kind[struct{}]{Name: "CanaryConfig", Resource: "canaryconfigs"}, ofCanaryConfig)

	All = []Kind{Environments, Packages, TimeTriggers, WatchTriggers, QueueTriggers, CanaryConfigs}
	// WithoutPackages is what the injector may read: Packages hold tenants' code.
	WithoutPackages = []Kind{Environments, TimeTriggers, WatchTriggers, QueueTriggers, CanaryConfigs}
)

// Values of a Package's and a CanaryConfig's status.
const (
	pending = "pending"
	running = "running"
	failed  = "failed"
)

type packageSpec struct {
	Environment struct {
		Namespace string `json:"namespace"`
	} `json:"environment"`
}

type watchSpec struct {
	Namespace string `json:"namespace"`
}

type queueSpec struct {
	Kind string `json:"mqtkind"`
	Type string `json:"messageQueueType"`
}

func servedBy(components ...fission.Component) Demand { return Demand{ServedBy: components} }

func ofEnvironment(environment *fission.Environment) Demand {
	if environment.Spec.Version == 1 || environment.Spec.Builder.Image == "" {
		return Demand{}
	}
	return servedBy(fission.BuilderMgr)
}

func ofPackage(p *fission.Object[packageSpec]) Demand {
	var demand Demand
	switch p.Status.Build {
	// Without Fission's webhook, the builder manager sets a Package's first status.
	case "":
		return servedBy(fission.BuilderMgr)
	case pending, running:
		demand = servedBy(fission.BuilderMgr)
		demand.Underway = p.Status.Build == running
	case failed:
	default:
		return Demand{}
	}
	if environmentNamespace := p.Spec.Environment.Namespace; environmentNamespace != p.Namespace {
		demand.Impossible = fmt.Sprintf(
			"This Package cannot be built: its Environment is in namespace %q, and a managed namespace can build only with its own Environments. Create the Environment in %s and refer to it from the Package.",
			environmentNamespace, p.Namespace)
	}
	return demand
}

func ofTimeTrigger(*fission.Object[struct{}]) Demand { return servedBy(fission.Timer) }

func ofWatchTrigger(trigger *fission.Object[watchSpec]) Demand {
	if watched := trigger.Spec.Namespace; watched != trigger.Namespace {
		return Demand{Impossible: fmt.Sprintf(
			"This trigger will not fire: it watches namespace %q, and a managed namespace may watch only itself. Create it again with spec.namespace: %s.",
			watched, trigger.Namespace)}
	}
	return servedBy(fission.KubeWatcher)
}

func ofQueueTrigger(trigger *fission.Object[queueSpec]) Demand {
	switch {
	case trigger.Spec.Kind == "fission":
		return servedBy(fission.Kafka)
	case trigger.Spec.Kind == "" && trigger.Spec.Type == "kafka":
		return servedBy(fission.Kafka, fission.KEDA)
	default:
		return servedBy(fission.KEDA)
	}
}

func ofCanaryConfig(config *fission.Object[struct{}]) Demand {
	if config.Status.Canary != pending {
		return Demand{}
	}
	return servedBy(fission.Canary)
}
