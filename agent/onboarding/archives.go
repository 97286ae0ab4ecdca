package onboarding

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
)

func watchStoragePods(d Dependencies) *mirror.Mirror[*corev1.Pod] {
	source := mirror.Select(d.Client.CoreV1().RESTClient(), "pods", d.FissionNamespace, fission.SvcLabel+"="+fission.Storage.Svc, "")
	pods := mirror.New(source, &corev1.Pod{}, nil)
	pods.OnChange(func(before, after *corev1.Pod) {
		if before != nil && injection.RunsFissionPruner(before) && (after == nil || !injection.RunsFissionPruner(after)) {
			d.Namespaces.Resync()
		}
	})
	d.Tasks.Watch(pods)
	return pods
}

// prunerBlock keeps a namespace from being onboarded while Fission's own pruner would delete its uploads.
func (r *role) prunerBlock(namespace *corev1.Namespace, phase lifecycle.Phase) (_ condition.Condition, isBlocked bool) {
	pruners := injection.FissionPruners(r.storagePods.All())
	if len(pruners) == 0 || phase != lifecycle.Managed || isRepair(namespace) || condition.HasBeenRouted(namespace) {
		return condition.Condition{}, false
	}
	return condition.False(condition.Provisioned, reasons.FissionPrunerRunning, fmt.Sprintf(
		"Pod %s runs Fission's own archive pruner, which would delete this namespace's uploads. Onboarding continues when that pod has been replaced. If it is not, run: nswatcher check.",
		pruners[0].Name)), true
}
