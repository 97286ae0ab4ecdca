package worker

import (
	"time"

	"nswatcher/agent/builds"
	"nswatcher/internal/fission"
)

// componentSpec holds what differs between the components.
type componentSpec struct {
	// kinds are those whose objects can give the component work. Package builds watches those of the builder manager.
	kinds []fission.NeedKind
	// readyWatches names the resources that a shard watches once it has loaded its namespace.
	readyWatches []string
	// linger, if set, is how long a shard runs after its last work.
	linger time.Duration
	// publishes is true if the shard itself calls functions, which it does through the relay.
	publishes bool
	// holdsEvents is true if a shard that is stopped would lose the events that it has taken.
	holdsEvents bool
	// waitsForFunction is true if an event also waits for a function that is missing or does not start.
	waitsForFunction bool
}

// componentSpecs lacks the timer, which has this role only where nswatcher serves no namespace itself.
var componentSpecs = map[fission.Component]componentSpec{
	fission.BuilderMgr:  {readyWatches: []string{"environments", "packages"}, linger: builds.Linger},
	fission.KubeWatcher: {kinds: []fission.NeedKind{fission.WatchTriggerNeeds}, readyWatches: []string{"kuberneteswatchtriggers"}, publishes: true, holdsEvents: true},
	fission.Kafka:       {kinds: []fission.NeedKind{fission.QueueTriggerNeeds}, readyWatches: []string{"messagequeuetriggers"}, publishes: true, holdsEvents: true, waitsForFunction: true},
	fission.Canary:      {kinds: []fission.NeedKind{fission.CanaryNeeds}, readyWatches: []string{"canaryconfigs"}},
	fission.KEDA:        {kinds: []fission.NeedKind{fission.QueueTriggerNeeds}, readyWatches: []string{"messagequeuetriggers"}},
}
