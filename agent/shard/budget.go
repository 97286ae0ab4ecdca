package shard

import "nswatcher/internal/settings"

// BudgetWithin is the memory budget in force in a sidecar with that memory limit, which is zero for none.
func BudgetWithin(limits settings.Shards, memoryLimit int64) int64 {
	return (&Supervisor{options: Options{Limits: limits, MemoryLimit: memoryLimit}}).budget()
}
