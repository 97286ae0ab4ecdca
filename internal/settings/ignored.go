package settings

import (
	"maps"
	"slices"
)

// OnlyForShards names the values that differ from their defaults and have an effect only where shards serve namespaces.
func (s Settings) OnlyForShards() []string {
	usual := Default()
	isSet := map[string]bool{
		"shards.memoryBudget":   !s.Shards.MemoryBudget.Equal(usual.Shards.MemoryBudget),
		"shards.memoryCap":      !s.Shards.MemoryCap.Equal(usual.Shards.MemoryCap),
		"shards.sleepAfter":     s.Shards.SleepAfter != usual.Shards.SleepAfter,
		"shardPods.replicas":    s.ShardPods.Replicas != usual.ShardPods.Replicas,
		"routes.engine":         s.Routes.Engine != usual.Routes.Engine,
		"routes.maxTriggers":    s.Routes.MaxTriggers != usual.Routes.MaxTriggers,
		"routes.maxInFlight":    s.Routes.MaxInFlight != usual.Routes.MaxInFlight,
		"routes.maxConnections": s.Routes.MaxConnections != usual.Routes.MaxConnections,
		"routes.headerTimeout":  s.Routes.HeaderTimeout != usual.Routes.HeaderTimeout,
		"routes.maxHeld":        s.Routes.MaxHeld != usual.Routes.MaxHeld,
		"routes.holdTimeout":    s.Routes.HoldTimeout != usual.Routes.HoldTimeout,
		"routes.drainDelay":     s.Routes.DrainDelay != usual.Routes.DrainDelay,
		"routes.drainTimeout":   s.Routes.DrainTimeout != usual.Routes.DrainTimeout,
	}
	maps.DeleteFunc(isSet, func(_ string, set bool) bool { return !set })
	return slices.Sorted(maps.Keys(isSet))
}

// AnnotationsOnlyForShards lists those of a Namespace's annotations that have an effect only where shards serve it.
func AnnotationsOnlyForShards(annotations map[string]string) []string {
	return slices.DeleteFunc([]string{MaxInFlightAnnotation, MemoryCapAnnotation, SuspendedAnnotation}, func(key string) bool {
		_, isSet := annotations[key]
		return !isSet
	})
}
