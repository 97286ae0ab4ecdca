package usage

// ShardState is what a shard is doing.
type ShardState string

// The states.
const (
	Asleep   ShardState = "asleep"
	Starting ShardState = "starting"
	Serving  ShardState = "serving"
	Failing  ShardState = "failing"
	Refused  ShardState = "refused"
)

// Shard describes a shard that is not asleep.
type Shard struct {
	Namespace   string     `json:"namespace"`
	Component   string     `json:"component"`
	State       ShardState `json:"state"`
	MemoryBytes int64      `json:"memoryBytes"`
	Restarts    int        `json:"restarts"`
}

// ReservedBytes is the part of a sidecar's memory limit that its shards may not use.
func ReservedBytes(memoryLimit int64) int64 { return min(memoryLimit/4, 256<<20) }

// BudgetWithin returns the shards' effective budget in a sidecar with that memory limit. Zero means no limit.
func BudgetWithin(budget, memoryLimit int64) int64 {
	if memoryLimit == 0 {
		return budget
	}
	return min(budget, memoryLimit-ReservedBytes(memoryLimit))
}
