package onboarding

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/lifecycle"
)

var (
	namespacesGauge = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nswatcher_namespaces",
		Help: "Namespaces by state, as counted by the executor's sidecar that holds the Lease.",
	}, []string{"state"})
	blockedGauge = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "nswatcher_tenant_blocked",
		Help: "1 for each namespace that is blocked, pending, misconfigured or suspended, with the reason of its condition.",
	}, []string{usage.TenantLabel, "state", "reason"})
)

// state is a value of the label "state". Alerts fire only for blocked, pending and paused.
type state string

const (
	stateReady       state = "ready"
	statePending     state = "pending"
	stateBlocked     state = "blocked"
	statePaused      state = "paused"
	stateOffboarding state = "offboarding"
	stateProtected   state = "protected"
	stateSuspended   state = "suspended"
	// stateMisconfigured is for a fault that the namespace's own objects cause.
	stateMisconfigured state = "misconfigured"
)

var (
	// namedStates are the states that nswatcher_tenant_blocked reports. The number of series is
	// limited, and namespaces get their own series in this order.
	namedStates = []state{stateBlocked, statePending, stateMisconfigured, stateSuspended}
	states      = slices.Concat(namedStates, []state{stateReady, statePaused, stateOffboarding, stateProtected})
)

// tenantState has the labels of one series of nswatcher_tenant_blocked.
type tenantState struct {
	tenant string
	state  state
	reason string
}

func (r *role) countNamespaces(ctx context.Context) error {
	var blocked map[tenantState]float64
	wait.UntilWithContext(ctx, func(context.Context) {
		if !r.Lease.IsLeader() {
			namespacesGauge.Reset()
			blockedGauge.Reset()
			return
		}
		var tenants []tenantState
		counts := map[state]float64{}
		for _, name := range r.Namespaces.Names() {
			state, reason := stateOf(r.Namespaces.Get(name))
			counts[state]++
			tenants = append(tenants, tenantState{tenant: name, state: state, reason: reason})
		}
		for _, state := range states {
			namespacesGauge.WithLabelValues(string(state)).Set(counts[state])
		}
		blocked = publishBlocked(blocked, blockedSeries(tenants))
	}, 2*time.Second)
	return nil
}

// blockedSeries counts the namespaces beyond the series limit together, as usage.OtherTenants.
func blockedSeries(tenants []tenantState) map[tenantState]float64 {
	tenants = slices.DeleteFunc(tenants, func(t tenantState) bool { return !slices.Contains(namedStates, t.state) })
	slices.SortFunc(tenants, func(a, b tenantState) int {
		return cmp.Or(cmp.Compare(slices.Index(namedStates, a.state), slices.Index(namedStates, b.state)), cmp.Compare(a.tenant, b.tenant))
	})
	series := map[tenantState]float64{}
	for position, t := range tenants {
		t.tenant = usage.LabelOf(position, t.tenant)
		series[t]++
	}
	return series
}

// publishBlocked does not reset the gauge, because a scrape that missed a series would restart its alert's "for" period.
func publishBlocked(before, now map[tenantState]float64) map[tenantState]float64 {
	for t, count := range now {
		blockedGauge.WithLabelValues(t.tenant, string(t.state), t.reason).Set(count)
	}
	for t := range before {
		if _, stays := now[t]; !stays {
			blockedGauge.DeleteLabelValues(t.tenant, string(t.state), t.reason)
		}
	}
	return now
}

// stateOf also gives the reason of the condition that explains the state, if one does.
func stateOf(namespace *corev1.Namespace, phase lifecycle.Phase) (_ state, reason string) {
	switch phase {
	case lifecycle.Ignored:
		return "", ""
	case lifecycle.Protected:
		return stateProtected, ""
	case lifecycle.Leaving, lifecycle.Expired:
		return stateOffboarding, ""
	case lifecycle.Managed, lifecycle.Static:
	}
	blocker, blocked := condition.Blocker(namespace.Status.Conditions)
	ready, workloads := condition.IsTrue(namespace, condition.Ready), condition.Find(namespace, condition.Workloads)
	switch {
	case condition.Find(namespace, condition.Provisioned).Reason == reasons.OffboardingPaused:
		return statePaused, ""
	case ready && workloads.Type != "":
		return stateMisconfigured, workloads.Reason
	case ready:
		return stateReady, ""
	case !blocked:
		return statePending, "Pending"
	case blocker.Reason == reasons.Suspended:
		return stateSuspended, blocker.Reason
	case isTenantsFault(namespace, blocker):
		return stateMisconfigured, blocker.Reason
	default:
		return stateBlocked, blocker.Reason
	}
}

// isTenantsFault is false for a quota that blocks the first onboarding. That is for the
// operator to fix, who labelled the namespace.
func isTenantsFault(namespace *corev1.Namespace, blocker condition.Condition) bool {
	return blocker.Type == condition.Workloads || (blocker.Reason == reasons.QuotaExceeded && condition.IsTrue(namespace, condition.Routed))
}
