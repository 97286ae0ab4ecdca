package check

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

func TestANamespaceThatWaitsForMemoryFailsThePlainCheck(t *testing.T) {
	crashing := managed("crashing", condition.False(condition.Shard(fission.Executor), reasons.ShardFailed, ""))
	requireOne(t, "^pass", reported(t, world{objects: installedWith(someSettings, crashing)}.load(t, options{}), "capacity"))

	w := world{objects: installedWith(someSettings, crashing, managed("late", condition.False(condition.Shard(fission.KubeWatcher), reasons.MemoryBudgetExhausted, "")))}
	requireOne(t, "^fail: namespace late is waiting for memory for its kubewatcher shard", reported(t, w.load(t, options{}), "capacity"))
	requireOne(t, "^warn: namespace late ", reported(t, w.load(t, options{tenants: []string{"other"}}), "capacity"))
}

func podWithLimit(component fission.Component, name, limit string) *corev1.Pod {
	pod := injection.PodOf(&deployment(component, "bundle").Spec.Template)
	pod.Name, pod.Spec.InitContainers = name, []corev1.Container{{
		Name: names.Product, Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(limit)}},
	}}
	return pod
}

func TestAMemoryLimitThatHoldsTheBudgetDown(t *testing.T) {
	for document, want := range map[string]string{
		`{"shards": {"memoryBudget": "768Mi"}}`: "^pass",
		`{"shards": {"memoryBudget": "2Gi"}}`:   "^warn: the memory limit of the kubewatcher's sidecar, 1Gi, reduces shards.memoryBudget from 2Gi to 768Mi$",
	} {
		// Neither the bridge nor the storage service has shards.
		w := world{objects: installedWith(document, podWithLimit(fission.KubeWatcher, "kubewatcher-1", "1Gi"), podWithLimit(fission.KubeWatcher, "kubewatcher-2", "1Gi"),
			podWithLimit(fission.Executor, "executor", "3Gi"), podWithLimit(fission.Router, "router", "64Mi"), podWithLimit(fission.Storage, "storage", "64Mi"))}
		requireOne(t, want, reported(t, w.load(t, options{}), "memory-budget"))
	}
}
