package bench

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

// coldStart times the first call to a function whose pool has a ready pod, on a node that is otherwise quiet.
func coldStart(t *testing.T, r *result) {
	managed, static, peer := r.series("managed", "ms"), r.series("static", "ms"), r.series("stock", "ms")
	measure := func(t *testing.T, times *series, ns *lab.Namespace) {
		lab.Dirty(t) // or the teardown of its pods would run into the next measurement
		// The first only warms caches and connections.
		for i := range 9 {
			function := ns.DeployCold(lab.Function{})
			ns.WaitPools(1)
			awaitQuiet(t)
			start := time.Now()
			require.NoError(t, lab.Answers(function.Path, http.StatusOK, function.Code))
			if i > 0 {
				times.addTime(time.Since(start))
			}
		}
		ns.WaitPools(1)
	}
	for range *repeats {
		on(t, "stock", stock, func(t *testing.T) { measure(t, peer, lab.Static(t)) })
		on(t, "nswatcher", withNswatcher, func(t *testing.T) {
			measure(t, managed, lab.Managed(t))
			measure(t, static, lab.Static(t))
		})
	}
	r.ratioAtMost(managed, peer, 0.6)
}
