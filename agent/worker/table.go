package worker

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatcher/agent/shard/apifilter"
	"nswatcher/agent/worker/demand"
	"nswatcher/internal/fission"
)

// componentSpec holds what differs between the components.
type componentSpec struct {
	// kinds are those whose objects can give the component work.
	kinds []demand.Kind
	// readyWatches names the resources that a shard watches once it has loaded its namespace.
	readyWatches []string
	// trim, if set, keeps unused data out of a shard's caches.
	trim func(namespace string) apifilter.Rule
	// publishes is true if two shards for one namespace would both deliver every event.
	publishes bool
	// consumers are the resources that a shard creates for a MessageQueueTrigger, in deletion order.
	// Builders are not listed: the executor's sidecar removes them with the functions' workloads.
	consumers []schema.GroupVersionResource
}

var componentSpecs = map[fission.Component]componentSpec{
	fission.BuilderMgr:  {kinds: []demand.Kind{demand.Environments, demand.Packages}, readyWatches: []string{"environments", "packages"}, trim: apifilter.TrimBuilderCaches},
	fission.Timer:       {kinds: []demand.Kind{demand.TimeTriggers}, readyWatches: []string{"timetriggers"}, publishes: true},
	fission.KubeWatcher: {kinds: []demand.Kind{demand.WatchTriggers}, readyWatches: []string{"kuberneteswatchtriggers"}, publishes: true},
	fission.Kafka:       {kinds: []demand.Kind{demand.QueueTriggers}, readyWatches: []string{"messagequeuetriggers"}},
	fission.Canary:      {kinds: []demand.Kind{demand.CanaryConfigs}, readyWatches: []string{"canaryconfigs"}},
	fission.KEDA: {
		kinds: []demand.Kind{demand.QueueTriggers}, readyWatches: []string{"messagequeuetriggers"},
		consumers: []schema.GroupVersionResource{
			{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"},
			{Group: "apps", Version: "v1", Resource: "deployments"},
			{Group: "keda.sh", Version: "v1alpha1", Resource: "triggerauthentications"},
		},
	},
}
