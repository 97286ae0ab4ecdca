package bench

import (
	"bytes"
	"fmt"
	"testing"

	"nswatcher/integration/lab"
)

// largeObjects measures the most memory that any sidecar has had after its start. Both sets of Packages hold 300 MB.
func largeObjects(t *testing.T, r *result) {
	var empty *series
	for _, set := range []struct{ packages, bytes int }{{0, 0}, {1500, 200_000}, {15_000, 20_000}} {
		peak := r.series(fmt.Sprintf("peak of a sidecar, %d Packages of %d KB", set.packages, set.bytes/1000), "MB")
		on(t, fmt.Sprint(set.packages), withNswatcher, func(t *testing.T) {
			lab.Dirty(t) // Otherwise the deletion of its Packages would run into the next benchmark.
			ns, code := lab.Managed(t), bytes.Repeat([]byte("x"), set.bytes)
			for range set.packages {
				ns.LiteralPackage(code)
			}
			lab.Run(t, "kubectl", "rollout", "restart", "-n", lab.FissionNamespace(), "deployment/executor", "deployment/buildermgr", "deployment/storagesvc")
			lab.Settle(t)
			ns.Serve(lab.Function{})
			var most int64
			for _, component := range []string{"executor", "buildermgr", "storagesvc"} {
				most = max(most, lab.Agent(t, lab.ComponentPod(t, component)).PeakRSS())
			}
			peak.add(megabytes(most))
		})
		if empty == nil {
			empty = peak
		} else {
			r.ratioAtMost(peak, empty, 2)
		}
	}
}
