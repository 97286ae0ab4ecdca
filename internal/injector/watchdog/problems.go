package watchdog

import (
	"fmt"
	"slices"
	"strings"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
)

// problem is what is wrong with one component's sidecar.
type problem struct {
	component fission.Component
	silent    bool
	// faults holds the sidecar's own messages about the permissions that it lacks.
	faults string
	// affectsAll is false if only namespaces that use the component are affected.
	affectsAll bool
}

// widenIfUnsynced applies each problem to all namespaces until the watches show which components each one uses.
func widenIfUnsynced(problems []problem, watches []fission.NeedWatch) []problem {
	if slices.ContainsFunc(watches, func(w fission.NeedWatch) bool { return !w.HasSynced() }) {
		for i := range problems {
			problems[i].affectsAll = true
		}
	}
	return problems
}

// sidecarsCondition returns FissionSidecars for a namespace with these needs, or a zero Condition if no problem affects it.
func sidecarsCondition(problems []problem, needs []fission.Need) condition.Condition {
	var silent, faults []string
	for _, p := range problems {
		switch {
		case !p.affectsAll && !fission.IsNeeded(needs, p.component):
		case p.silent:
			silent = append(silent, p.component.Name)
		default:
			faults = append(faults, p.faults)
		}
	}
	switch {
	case len(silent) > 0:
		return condition.Unknown(condition.Sidecars, reasons.SidecarSilent, fmt.Sprintf(
			"No sidecar has renewed the Lease of %s for over %s, so the other conditions may be stale. Run: nswatcher check.", strings.Join(silent, ", "), silenceTimeout))
	case len(faults) > 0:
		return condition.False(condition.Sidecars, reasons.SidecarLacksRights, "Run nswatcher check --fix. "+strings.Join(faults, " "))
	default:
		return condition.Condition{}
	}
}
