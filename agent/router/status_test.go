package router

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/condition"
	"nswatcher/internal/fission"
)

func TestWantedConditions(t *testing.T) {
	type has = []condition.Condition
	var (
		provisioned = condition.True(condition.Provisioned, "Provisioned", "")
		blocked     = condition.False(condition.Provisioned, "QuotaExceeded", "")
		routed      = condition.True(condition.Routed, ReasonRegistered, "")
		ready       = []string{"FissionRouted True TriggerSetRegistered", "FissionReady True Ready"}
	)
	for name, c := range map[string]struct {
		serving fission.Serving
		phase   sidecar.Phase
		has     has
		want    []string
	}{
		"nothing before provisioning": {fission.ByShards, sidecar.Managed, nil, nil},
		"provisioned":                 {fission.ByShards, sidecar.Managed, has{provisioned}, ready},
		"static":                      {fission.ByShards, sidecar.Static, has{provisioned}, ready},
		"a tenant":                    {fission.ByTenants, sidecar.Managed, has{provisioned}, ready},
		"our own stale failure":       {fission.ByShards, sidecar.Managed, has{provisioned, condition.False(condition.Shard(fission.Router), "ShardFailed", "")}, ready},
		"blocked from the start":      {fission.ByShards, sidecar.Managed, has{blocked}, []string{"FissionReady False QuotaExceeded"}},
		"blocked later":               {fission.ByShards, sidecar.Managed, has{blocked, routed}, []string{ready[0], "FissionReady False QuotaExceeded"}},
		"a silent sidecar": {
			fission.ByShards, sidecar.Managed, has{provisioned, condition.Unknown(condition.Sidecars, "SidecarSilent", "")},
			[]string{ready[0], "FissionReady Unknown SidecarSilent"},
		},
		"unsupported": {fission.NotServed, sidecar.Managed, has{provisioned}, []string{"FissionRouted False UnsupportedFission", "FissionReady False UnsupportedFission"}},
		"leaving":     {fission.ByShards, sidecar.Leaving, has{provisioned, routed}, []string{"FissionRouted False RoutesWithdrawn", "FissionReady False RoutesWithdrawn"}},
		"offboarded":  {fission.ByShards, sidecar.Ignored, has{routed}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			role := &Role{
				Sidecar: &sidecar.Sidecar{Options: sidecar.Options{Serving: c.serving}, Namespaces: &sidecar.Namespaces{}},
				writer:  condition.Writer{Owns: []corev1.NamespaceConditionType{condition.Routed, condition.Ready, condition.Shard(fission.Router)}},
				routes:  &routes{notices: &notices{}},
			}
			var got []string
			for _, wanted := range role.wanted(&corev1.Namespace{Status: corev1.NamespaceStatus{Conditions: c.has}}, c.phase) {
				got = append(got, fmt.Sprint(wanted.Type, " ", wanted.Status, " ", wanted.Reason))
			}
			assert.Equal(t, c.want, got)
		})
	}
}
