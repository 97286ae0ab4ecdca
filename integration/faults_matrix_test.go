package integration

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"nswatcher/integration/faults"
	"nswatcher/integration/lab"
)

func TestFaultMatrix(t *testing.T) {
	lab.Use(t, lab.Install{})
	scene := faults.NewScene(t, lab.Install{})
	scene.Tenants, scene.StaticFunctions = 6, 6
	rows := append(slices.Clone(faults.Matrix),
		faults.Harmless("the injector is rolled", faultInjectorRolled), faults.Harmless("the timer goes silent", faultTimerSilent))
	for _, row := range rows {
		passed := t.Run(row.Name, func(t *testing.T) {
			managed, static := row.Run(t, scene)
			assertWithin(t, "managed", row.Managed, managed)
			assertWithin(t, "static", row.Static, static)
			if row.SlowestRatio > 0 {
				assert.LessOrEqual(t, managed.Slowest.Seconds(), row.SlowestRatio*static.Slowest.Seconds(), "the slowest call, beside the static function's")
			}
			if row.RecoveryRatio > 0 {
				assert.LessOrEqual(t, managed.Recovery.Seconds(), row.RecoveryRatio*static.Recovery.Seconds(), "the recovery, beside the static functions'")
			}
		})
		if !passed {
			lab.Dirty(t)
		}
	}
}

func assertWithin(t *testing.T, kind string, limit faults.Limit, outcome faults.Outcome) {
	t.Helper()
	t.Logf("%s: %s", kind, outcome)
	first := func(failures []string) []string { return failures[:min(len(failures), 5)] }
	if !limit.MayFail {
		assert.Empty(t, first(outcome.Failures), "failed %s calls", kind)
	}
	if !limit.NotServed {
		assert.Empty(t, first(outcome.Wrong), "wrong answers to %s calls", kind)
	}
	for what, times := range map[string][2]time.Duration{"slowest call": {outcome.Slowest, limit.Slowest}, "recovery": {outcome.Recovery, limit.Recovery}} {
		if times[1] > 0 {
			assert.LessOrEqual(t, times[0], times[1], "the %s %s", kind, what)
		}
	}
}
