// Package usage defines the report of shard memory and calls that a sidecar serves at names.UsagePath,
// and that "nswatcher status" reads. It also limits the cardinality of per-tenant metrics.
package usage

// Report is one sidecar's answer.
type Report struct {
	// Capacity is nil in a sidecar that runs no shards.
	Capacity *Capacity `json:"capacity,omitempty"`
	// Calls is keyed by the namespaces for which this router has received calls.
	Calls map[string]Calls `json:"calls,omitempty"`
}

// Capacity is the memory of one sidecar's shards.
type Capacity struct {
	UsedBytes   int64 `json:"usedBytes"`
	BudgetBytes int64 `json:"budgetBytes"`
}

// Calls counts one namespace's calls since the router's sidecar started.
type Calls struct {
	// Total counts the calls that have ended, whatever their result.
	Total int64 `json:"total"`
	// Errors counts the accepted calls that ended with a status of 500 or more.
	Errors int64 `json:"errors"`
	// Refused counts the calls that were rejected by a limit or a suspension.
	Refused  int64 `json:"refused"`
	InFlight int64 `json:"inFlight"`
}

// Plus adds the counts of another router.
func (c Calls) Plus(other Calls) Calls {
	return Calls{Total: c.Total + other.Total, Errors: c.Errors + other.Errors, Refused: c.Refused + other.Refused, InFlight: c.InFlight + other.InFlight}
}

// A gauge of tenants' states has at most MaxTenants values of TenantLabel, and sums the rest as OtherTenants.
// The counters that tenants are billed by name them all.
const (
	TenantLabel  = "tenant"
	MaxTenants   = 500
	OtherTenants = "_other" // No namespace can have this name.
)

// LabelOf returns the TenantLabel value for the namespace at a position in a list sorted by importance.
func LabelOf(position int, namespace string) string {
	if position < MaxTenants {
		return namespace
	}
	return OtherTenants
}
