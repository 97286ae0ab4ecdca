package bench

import (
	"testing"

	"nswatcher/integration/faults"
	"nswatcher/integration/lab"
)

const functionsInUse = 40

// faultMatrix runs each row once, since a row takes up to a minute.
func faultMatrix(t *testing.T, r *result) {
	type outcomes struct{ stock, static, managed faults.Outcome }
	measured := map[string]*outcomes{}
	for _, row := range faults.Matrix {
		measured[row.Name] = &outcomes{}
	}
	runRows := func(name string, install lab.Install, tenants, staticFunctions int, record func(o *outcomes, managed, static faults.Outcome)) {
		on(t, name, install, func(t *testing.T) {
			scene := faults.NewScene(t, install)
			scene.Tenants, scene.StaticFunctions = tenants, staticFunctions
			for _, row := range faults.Matrix {
				if row.OnStock {
					t.Run(row.Name, func(t *testing.T) {
						managed, static := row.Run(t, scene)
						t.Logf("managed: %s; static: %s", managed, static)
						record(measured[row.Name], managed, static)
					})
				}
			}
		})
	}
	runRows("stock", stock, 0, functionsInUse, func(o *outcomes, _, static faults.Outcome) { o.stock = static })
	runRows("nswatcher", withNswatcher, functionsInUse, 1, func(o *outcomes, managed, static faults.Outcome) { o.managed, o.static = managed, static })

	for _, row := range faults.Matrix {
		o := measured[row.Name]
		if o.stock.Calls == 0 {
			continue
		}
		report := func(who string, outcome faults.Outcome) (slowest, recovery *series) {
			name := row.Name + ": " + who
			r.series(name+", failed", "calls").add(float64(len(outcome.Failures)))
			slowest, recovery = r.series(name+", slowest call", "s"), r.series(name+", recovery", "s")
			slowest.add(outcome.Slowest.Seconds())
			recovery.add(outcome.Recovery.Seconds())
			return slowest, recovery
		}
		stockSlowest, stockRecovery := report("stock", o.stock)
		report("static", o.static)
		slowest, recovery := report("managed", o.managed)
		if row.SlowestRatio > 0 {
			r.ratioAtMost(slowest, stockSlowest, row.SlowestRatio)
		}
		if row.RecoveryRatio > 0 && stockRecovery.Median > 0 {
			r.ratioAtMost(recovery, stockRecovery, row.RecoveryRatio)
		}
	}
}
