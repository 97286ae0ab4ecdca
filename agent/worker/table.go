package worker

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatcher/agent/apifilter"
	"nswatcher/agent/worker/demand"
	"nswatcher/internal/fission"
)

// job is all that sets one component apart.
type job struct {
	// kinds are those whose objects can give the component work.
	kinds []demand.Kind
	// loads names the resources that a shard watches once it has loaded its namespace.
	loads []string
	// trim, if set, keeps from a shard's caches what it has no use for.
	trim func(namespace string) apifilter.Rule
	// publishes is true where two shards of one namespace would each deliver every event.
	publishes bool
	// consumers are what a shard makes for a MessageQueueTrigger, in the order of their removal.
	// Builders are not listed: the executor's sidecar removes them with the functions' workloads.
	consumers []schema.GroupVersionResource
}

var jobs = map[fission.Component]job{
	fission.BuilderMgr:  {kinds: []demand.Kind{demand.Environments, demand.Packages}, loads: []string{"environments", "packages"}, trim: apifilter.TrimBuilderCaches},
	fission.Timer:       {kinds: []demand.Kind{demand.TimeTriggers}, loads: []string{"timetriggers"}, publishes: true},
	fission.KubeWatcher: {kinds: []demand.Kind{demand.WatchTriggers}, loads: []string{"kuberneteswatchtriggers"}, publishes: true},
	fission.Kafka:       {kinds: []demand.Kind{demand.QueueTriggers}, loads: []string{"messagequeuetriggers"}},
	fission.Canary:      {kinds: []demand.Kind{demand.CanaryConfigs}, loads: []string{"canaryconfigs"}},
	fission.KEDA: {
		kinds: []demand.Kind{demand.QueueTriggers}, loads: []string{"messagequeuetriggers"},
		consumers: []schema.GroupVersionResource{
			{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"},
			{Group: "apps", Version: "v1", Resource: "deployments"},
			{Group: "keda.sh", Version: "v1alpha1", Resource: "triggerauthentications"},
		},
	},
}
