package bench

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"nswatcher/integration/faults"
	"nswatcher/integration/lab"
)

const functionsInUse = 40

const killedInUse = "the executor is killed with many functions in use"

func executorKilled(t *testing.T, r *result) {
	rows := slices.DeleteFunc(slices.Clone(faults.Matrix), func(row faults.Row) bool { return row.Name != killedInUse })
	require.Len(t, rows, 1)
	var slowest, failed float64
	for _, managed := range measureFaults(t, r, rows)[killedInUse].managed {
		slowest, failed = max(slowest, managed.Slowest.Seconds()), failed+float64(len(managed.Failures))
	}
	r.atMost("slowest managed call", slowest, 1, "s")
	r.atMost("failed managed calls", failed, 0, "")
}

func otherFaults(t *testing.T, r *result) {
	measureFaults(t, r, slices.DeleteFunc(slices.Clone(faults.Matrix), func(row faults.Row) bool { return row.Name == killedInUse }))
}

type outcomes struct{ stock, static, managed []faults.Outcome }

// measureFaults repeats each row, because the kubelet's polls and probes make single recoveries differ by seconds.
func measureFaults(t *testing.T, r *result, rows []faults.Row) map[string]*outcomes {
	measured := map[string]*outcomes{}
	for _, row := range rows {
		measured[row.Name] = &outcomes{}
	}
	runRows := func(name string, install lab.Install, tenants, staticFunctions int, record func(o *outcomes, managed, static faults.Outcome)) {
		on(t, name, install, func(t *testing.T) {
			scene := faults.NewScene(t, install)
			scene.Tenants, scene.StaticFunctions = tenants, staticFunctions
			for i, row := range slices.Repeat(rows, *repeats) {
				if row.OnStock {
					t.Run(row.Name, func(t *testing.T) {
						shiftPhase(i/len(rows), *repeats)
						managed, static := row.Run(t, scene)
						t.Logf("managed: %s; static: %s", managed, static)
						record(measured[row.Name], managed, static)
					})
				}
			}
		})
	}
	runRows("stock", stock, 0, functionsInUse, func(o *outcomes, _, static faults.Outcome) { o.stock = append(o.stock, static) })
	runRows("nswatcher", withNswatcher, functionsInUse, 1, func(o *outcomes, managed, static faults.Outcome) {
		o.managed, o.static = append(o.managed, managed), append(o.static, static)
	})

	for _, row := range rows {
		o := measured[row.Name]
		if len(o.stock) == 0 {
			continue
		}
		report := func(who string, runs []faults.Outcome) (slowest, recovery *series) {
			name := row.Name + ": " + who
			failed := r.series(name+", failed", "calls")
			slowest, recovery = r.series(name+", slowest call", "s"), r.series(name+", recovery", "s")
			for _, outcome := range runs {
				failed.add(float64(len(outcome.Failures)))
				slowest.add(outcome.Slowest.Seconds())
				recovery.add(outcome.Recovery.Seconds())
			}
			return slowest, recovery
		}
		stockSlowest, stockRecovery := report("stock", o.stock)
		_, staticRecovery := report("static", o.static)
		if stockRecovery.Median > 0 && row.Name != killedInUse { // That row has more static functions on stock Fission.
			r.ratioAtMost(staticRecovery, stockRecovery, 1.25)
		}
		slowest, recovery := report("managed", o.managed)
		if row.SlowestRatio > 0 {
			r.ratioAtMost(slowest, stockSlowest, row.SlowestRatio)
		}
		if row.RecoveryRatio > 0 && stockRecovery.Median > 0 {
			r.ratioAtMost(recovery, stockRecovery, row.RecoveryRatio)
		}
	}
	return measured
}
