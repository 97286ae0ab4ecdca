package watchdog

import (
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

var prunerPodsGauge = promauto.NewGauge(prometheus.GaugeOpts{
	Name: "nswatcher_fission_pruner_pods",
	Help: "Running storage pods with Fission's own archive pruner on. Only the leading injector counts them.",
})

// archivesCondition returns FissionArchives if a pruner does not see the namespace's Packages, or else a zero Condition.
func archivesCondition(pruners []*corev1.Pod, namespace string) condition.Condition {
	for _, pod := range pruners {
		if _, host := injection.FissionContainerOf(pod); !slices.Contains(fission.ContainerEnv(host).StaticNamespaces(), namespace) {
			return condition.False(condition.Archives, reasons.FissionPrunerRunning, fmt.Sprintf(
				"Pod %s runs Fission's own archive pruner, which deletes this namespace's archives. To replace it safely, run: nswatcher check.", pod.Name))
		}
	}
	return condition.Condition{}
}
