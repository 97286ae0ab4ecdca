// Package usage is what a sidecar says of its tenants' use, at names.UsagePath and in metrics.
package usage

// Report is one sidecar's answer.
type Report struct {
	// Capacity is nil in a sidecar that runs no shards.
	Capacity *Capacity `json:"capacity,omitempty"`
	// Calls has the namespaces that this router has had calls for.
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
	// Refused counts those that a limit or a suspension kept from the function.
	Refused  int64 `json:"refused"`
	InFlight int64 `json:"inFlight"`
}

// Plus adds the counts of another router.
func (c Calls) Plus(other Calls) Calls {
	return Calls{Total: c.Total + other.Total, Errors: c.Errors + other.Errors, Refused: c.Refused + other.Refused, InFlight: c.InFlight + other.InFlight}
}

// Each per-tenant metric of one sidecar names at most MaxTenants in TenantLabel, and sums the rest up as OtherTenants.
const (
	TenantLabel  = "tenant"
	MaxTenants   = 500
	OtherTenants = "_other" // No namespace can have this name.
)

// LabelOf is the label of the tenant at a position, in the order of those who most deserve their own series.
func LabelOf(position int, namespace string) string {
	if position < MaxTenants {
		return namespace
	}
	return OtherTenants
}
