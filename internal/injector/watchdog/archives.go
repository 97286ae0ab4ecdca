package watchdog

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

// The reason of the FissionArchives condition, and of the Event that is emitted when it is removed.
const (
	reasonPrunerRunning = "FissionPrunerRunning"
	reasonPrunerStopped = "FissionPrunerStopped"
)

var prunerPodsGauge = promauto.NewGauge(prometheus.GaugeOpts{
	Name: "nswatcher_fission_pruner_pods",
	Help: "Running storage pods with Fission's own archive pruner on. Only the leading injector counts them.",
})

// fissionPruners returns the pods that run Fission's own pruner, sorted by name.
func fissionPruners(pods []*corev1.Pod) []*corev1.Pod {
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !injection.RunsFissionPruner(pod) })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

// archivesCondition returns FissionArchives if a pruner does not see the namespace's Packages, or else a zero Condition.
func archivesCondition(pruners []*corev1.Pod, namespace string) condition.Condition {
	for _, pod := range pruners {
		if _, host := injection.HostOf(pod); !slices.Contains(fission.ContainerEnv(host).StaticNamespaces(), namespace) {
			return condition.False(condition.Archives, reasonPrunerRunning, fmt.Sprintf(
				"Pod %[2]s runs Fission's own archive pruner, which deletes this namespace's archives. Replace it now: kubectl -n %[1]s delete pod %[2]s. Then run: nswatcher check.",
				pod.Namespace, pod.Name))
		}
	}
	return condition.Condition{}
}
