package pruner

import (
	"time"

	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

const fissionDefaultInterval = time.Hour

// intervalOf falls back to the interval of Fission's own pruner, parsed as Fission does.
func intervalOf(chosen settings.Pruner, env fission.Getenv) time.Duration {
	if chosen.Interval.Duration > 0 {
		return chosen.Interval.Duration
	}
	if interval, err := time.ParseDuration(env("PRUNE_INTERVAL") + "m"); err == nil && interval >= time.Minute {
		return interval
	}
	return fissionDefaultInterval
}
