package shard

import "nswatcher/internal/settings"

// BudgetWithin returns the effective memory budget of a sidecar with that memory limit. Zero means no limit.
func BudgetWithin(limits settings.Shards, memoryLimit int64) int64 {
	return (&Supervisor{options: Options{Limits: limits, MemoryLimit: memoryLimit}}).budget()
}
