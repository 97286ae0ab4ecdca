package pruner

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/settings"
)

func TestTheIntervalFollowsFissionUnlessSet(t *testing.T) {
	for minutes, want := range map[string]time.Duration{"15": 15 * time.Minute, "": time.Hour, "soon": time.Hour, "0": time.Hour} {
		env := func(name string) string { return map[string]string{"PRUNE_INTERVAL": minutes}[name] }
		assert.Equal(t, want, intervalOf(settings.Pruner{}, env), minutes)
		assert.Equal(t, time.Second, intervalOf(settings.Pruner{Interval: metav1.Duration{Duration: time.Second}}, env), minutes)
	}
}
