package pruner

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/settings"
)

func TestTheScheduleFollowsFissionUnlessSet(t *testing.T) {
	for name, c := range map[string]struct {
		chosen         settings.Pruner
		wasOn, minutes string
		enabled        bool
		interval       time.Duration
	}{
		"on":                {wasOn: "true", minutes: "15", enabled: true, interval: 15 * time.Minute},
		"off":               {wasOn: "false", interval: time.Hour},
		"unset means on":    {enabled: true, interval: time.Hour},
		"nonsense means on": {wasOn: "no", minutes: "soon", enabled: true, interval: time.Hour},
		"no busy loop":      {minutes: "0", enabled: true, interval: time.Hour},
		"forced on":         {chosen: settings.Pruner{Enabled: new(true)}, wasOn: "false", enabled: true, interval: time.Hour},
		"forced off":        {chosen: settings.Pruner{Enabled: new(false)}, wasOn: "true", interval: time.Hour},
		"own interval":      {chosen: settings.Pruner{Interval: metav1.Duration{Duration: time.Second}}, minutes: "15", enabled: true, interval: time.Second},
	} {
		env := map[string]string{names.FissionPrunerEnv: c.wasOn, "PRUNE_INTERVAL": c.minutes, "PRUNE_ENABLED": "false"}
		interval, enabled := schedule(c.chosen, func(name string) string { return env[name] })
		assert.Equal(t, c.enabled, enabled, name)
		assert.Equal(t, c.interval, interval, name)
	}
}
