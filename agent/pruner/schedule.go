package pruner

import (
	"strconv"
	"time"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

const fissionDefaultInterval = time.Hour

// schedule takes unset settings from the environment variables of Fission's own pruner, parsed as Fission does.
func schedule(chosen settings.Pruner, env fission.Getenv) (interval time.Duration, enabled bool) {
	wasOn, err := strconv.ParseBool(env(names.HostPrunerEnv))
	enabled = wasOn || err != nil
	if chosen.Enabled != nil {
		enabled = *chosen.Enabled
	}
	if chosen.Interval.Duration > 0 {
		return chosen.Interval.Duration, enabled
	}
	if interval, err := time.ParseDuration(env("PRUNE_INTERVAL") + "m"); err == nil && interval >= time.Minute {
		return interval, enabled
	}
	return fissionDefaultInterval, enabled
}
