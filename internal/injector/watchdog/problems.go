package watchdog

import (
	"fmt"
	"slices"
	"strings"

	"nswatcher/agent/worker/demand"
	"nswatcher/internal/api/condition"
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

// isEssential reports whether every namespace needs the component. On Fission 1.27 the builder manager
// gives each new Package its first status, and a Package without one cannot be fetched.
func isEssential(c fission.Component, serving fission.Serving) bool {
	return c == fission.Executor || c == fission.Router || c == fission.BuilderMgr && serving == fission.ByTenants
}

// widenIfUnsynced applies each problem to all namespaces until the watches show which components each one uses.
func widenIfUnsynced(problems []problem, watches []demand.Watch) []problem {
	if slices.ContainsFunc(watches, func(w demand.Watch) bool { return !w.HasSynced() }) {
		for i := range problems {
			problems[i].affectsAll = true
		}
	}
	return problems
}

// sidecarsCondition returns FissionSidecars for a namespace with these demands, or a zero Condition if no problem affects it.
func sidecarsCondition(problems []problem, demands []demand.Demand) condition.Condition {
	var silent, faults []string
	for _, p := range problems {
		switch {
		case !p.affectsAll && !demand.Has(demands, p.component):
		case p.silent:
			silent = append(silent, p.component.Name)
		default:
			faults = append(faults, p.faults)
		}
	}
	switch {
	case len(silent) > 0:
		return condition.Unknown(condition.Sidecars, ReasonSilent, fmt.Sprintf(
			"No sidecar has renewed the Lease of %s for over %s, so the other conditions may be stale. Run: nswatcher check.", strings.Join(silent, ", "), silenceTimeout))
	case len(faults) > 0:
		return condition.False(condition.Sidecars, ReasonFaulty, "Run nswatcher check --fix. "+strings.Join(faults, " "))
	default:
		return condition.Condition{}
	}
}
