package onboarding

import (
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
)

func TestOnlyThePlatformsFaultsCountAsBlocked(t *testing.T) {
	ready, routed := condition.True(condition.Ready, "", ""), condition.True(condition.Routed, "", "")
	typo := condition.False(condition.Workloads, reasons.ImageNotPulled, "")
	somePodsWork := condition.ForRecord(condition.Record{SomePodsWork: true})
	quota := condition.False(condition.Provisioned, reasons.QuotaExceeded, "")
	suspended := condition.False(condition.Routed, reasons.Suspended, "")
	for want, conditions := range map[string][]condition.Condition{
		"ready ":                       {ready},
		"pending Pending":              {typo, somePodsWork},
		"misconfigured PodsRefused":    {ready, condition.False(condition.Workloads, reasons.PodsRefused, ""), somePodsWork},
		"misconfigured ImageNotPulled": {routed, typo},
		"misconfigured QuotaExceeded":  {routed, quota},
		"suspended Suspended":          {suspended, typo},
		"blocked QuotaExceeded":        {quota},
		"blocked ShardFailed":          {typo, condition.False(condition.Shard(fission.Timer), "ShardFailed", "")},
		"blocked SidecarSilent":        {suspended, condition.Unknown(condition.Sidecars, "SidecarSilent", "")},
	} {
		state, reason := stateOf(&corev1.Namespace{Status: corev1.NamespaceStatus{Conditions: conditions}}, lifecycle.Managed)
		assert.Equal(t, want, string(state)+" "+reason)
	}
}

func TestBlockedTenantsAreNamedFirstAndTheirSeriesAreBounded(t *testing.T) {
	t.Cleanup(blockedGauge.Reset)
	blocked := tenantState{"z", stateBlocked, "ShardFailed"}
	tenants := []tenantState{{"fine", stateReady, ""}}
	for i := range usage.MaxTenants + 9 {
		tenants = append(tenants, tenantState{fmt.Sprint("t", i), stateSuspended, "Suspended"})
	}
	series := publishBlocked(nil, blockedSeries(append(tenants, blocked)))
	assert.Equal(t, usage.MaxTenants+1, testutil.CollectAndCount(blockedGauge))
	assert.Subset(t, series, map[tenantState]float64{blocked: 1, {usage.OtherTenants, stateSuspended, "Suspended"}: 10})

	publishBlocked(series, blockedSeries([]tenantState{blocked}))
	assert.Equal(t, 1, testutil.CollectAndCount(blockedGauge))
}
