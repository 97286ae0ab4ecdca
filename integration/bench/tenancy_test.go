package bench

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

// onFission127 measures what nswatcher adds to Fission 1.27's own tenancy.
func onFission127(t *testing.T, r *result) {
	ours, peer := r.series("nswatcher on Fission 1.27", "ms"), r.series("Fission 1.27 alone", "ms")
	on(t, "tenancy", stockTenancy, func(t *testing.T) { tenancy.watch(t).oneByOne(peer) })
	on(t, "nswatcher", onTenancy, func(t *testing.T) {
		nswatcher.watch(t).oneByOne(ours)
		r.series("a burst of 100", "s").add(nswatcher.watch(t).onboard(createNamespaces(t, 100)...).Seconds())
		warnings, err := lab.Kube.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=TenantNotReady"})
		require.NoError(t, err)
		r.atMost("TenantNotReady Warnings", float64(len(warnings.Items)), 0, "")
	})
	r.ratioAtMost(ours, peer, 1.5)
}
