package settings

import (
	"maps"
	"slices"
)

// OnlyForSidecars names the values that differ from their defaults and have an effect only where the sidecars serve namespaces.
func (s Settings) OnlyForSidecars() []string {
	defaults := Default()
	isSet := map[string]bool{
		"shards.memoryBudget":      !s.Shards.MemoryBudget.Equal(defaults.Shards.MemoryBudget),
		"shards.memoryCap":         !s.Shards.MemoryCap.Equal(defaults.Shards.MemoryCap),
		"pools.idleAfter":          s.Pools != defaults.Pools,
		"standbys.replicas":        s.Standbys.Replicas != defaults.Standbys.Replicas,
		"routes.maxTriggers":       s.Routes.MaxTriggers != defaults.Routes.MaxTriggers,
		"routes.maxInFlight":       s.Routes.MaxInFlight != defaults.Routes.MaxInFlight,
		"routes.maxCallsPerSecond": s.Routes.MaxCallsPerSecond != defaults.Routes.MaxCallsPerSecond,
		"routes.maxConnections":    s.Routes.MaxConnections != defaults.Routes.MaxConnections,
		"routes.headerTimeout":     s.Routes.HeaderTimeout != defaults.Routes.HeaderTimeout,
		"routes.maxHeld":           s.Routes.MaxHeld != defaults.Routes.MaxHeld,
		"routes.holdTimeout":       s.Routes.HoldTimeout != defaults.Routes.HoldTimeout,
		"routes.drainDelay":        s.Routes.DrainDelay != defaults.Routes.DrainDelay,
		"routes.drainTimeout":      s.Routes.DrainTimeout != defaults.Routes.DrainTimeout,
	}
	maps.DeleteFunc(isSet, func(_ string, set bool) bool { return !set })
	return slices.Sorted(maps.Keys(isSet))
}

// AnnotationsOnlyForSidecars lists those of a Namespace's annotations that have an effect only where the sidecars serve it.
func AnnotationsOnlyForSidecars(annotations map[string]string) []string {
	return slices.DeleteFunc([]string{MaxInFlightAnnotation, MaxCallsPerSecondAnnotation, MemoryCapAnnotation, PoolIdleAfterAnnotation}, func(key string) bool {
		_, isSet := annotations[key]
		return !isSet
	})
}

// IgnoredAnnotations is AnnotationsOnlyForSidecars for a namespace in which no tenant annotation has an effect.
func IgnoredAnnotations(annotations map[string]string) []string {
	ignored := AnnotationsOnlyForSidecars(annotations)
	if _, isSet := annotations[SuspendedAnnotation]; isSet {
		ignored = append(ignored, SuspendedAnnotation)
	}
	return ignored
}
