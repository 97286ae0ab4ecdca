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

func on(components ...fission.Component) Demand { return Demand{ServedBy: components} }

func ofEnvironment(environment *fission.Environment) Demand {
	if environment.Spec.Version == 1 || environment.Spec.Builder.Image == "" {
		return Demand{}
	}
	return on(fission.BuilderMgr)
}

func ofPackage(p *fission.Object[packageSpec]) Demand {
	var demand Demand
	switch p.Status.Build {
	// Without Fission's webhook it is the builder manager that gives a Package its first status.
	case "":
		return on(fission.BuilderMgr)
	case pending, running:
		demand = on(fission.BuilderMgr)
		demand.Underway = p.Status.Build == running
	case failed:
	default:
		return Demand{}
	}
	if home := p.Spec.Environment.Namespace; home != p.Namespace {
		demand.Impossible = fmt.Sprintf(
			"This Package cannot be built: its Environment is in namespace %q, and a managed namespace builds only with its own. Create the Environment in %s and name that one.",
			home, p.Namespace)
	}
	return demand
}

func ofTimeTrigger(*fission.Object[struct{}]) Demand { return on(fission.Timer) }

func ofWatchTrigger(trigger *fission.Object[watchSpec]) Demand {
	if watched := trigger.Spec.Namespace; watched != trigger.Namespace {
		return Demand{Impossible: fmt.Sprintf(
			"This trigger will not fire: it watches namespace %q, and a managed namespace may watch only itself. Create it again with spec.namespace: %s.",
			watched, trigger.Namespace)}
	}
	return on(fission.KubeWatcher)
}

func ofQueueTrigger(trigger *fission.Object[queueSpec]) Demand {
	switch {
	case trigger.Spec.Kind == "fission":
		return on(fission.Kafka)
	case trigger.Spec.Kind == "" && trigger.Spec.Type == "kafka":
		return on(fission.Kafka, fission.KEDA)
	default:
		return on(fission.KEDA)
	}
}

func ofCanaryConfig(config *fission.Object[struct{}]) Demand {
	if config.Status.Canary != pending {
		return Demand{}
	}
	return on(fission.Canary)
}
