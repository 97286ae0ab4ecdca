package lab

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// ShardPodSelector selects the pods that only run executor shards.
const ShardPodSelector = "app.kubernetes.io/name=nswatcher,app.kubernetes.io/component=shards"

// ShardPods leaves out those that are stopping.
func ShardPods(t testing.TB) []corev1.Pod {
	t.Helper()
	return Pods(t, FissionNamespace(), ShardPodSelector)
}

// ShardPod names the shard pod that holds the namespace. It is empty if the executor's sidecar does.
func (n *Namespace) ShardPod() string {
	n.t.Helper()
	var pod string
	_, _ = fmt.Sscanf(n.Condition("FissionExecutorPod").Message, "Pod %s", &pod)
	return pod
}

// shardPodsAreAsWanted covers the moment between an upgrade and the injector's change to their Deployment.
func shardPodsAreAsWanted(namespace string, workloads []workload, pods []corev1.Pod) error {
	var wanted struct {
		ShardPods struct{ Replicas int32 }
	}
	if configMap, err := Kube.CoreV1().ConfigMaps(namespace).Get(background, "nswatcher", metav1.GetOptions{}); err == nil {
		_ = yaml.Unmarshal([]byte(configMap.Data["settings.json"]), &wanted) // A test may have spoiled it.
	}
	executor := slices.IndexFunc(workloads, func(w workload) bool { return w.name == "executor" })
	if executor < 0 || slices.ContainsFunc(workloads[executor].template.Spec.Containers[0].Env, func(v corev1.EnvVar) bool { return v.Name == "FISSION_TENANCY_MODE" }) {
		wanted.ShardPods.Replicas = 0
	}
	var running int32
	for _, pod := range pods {
		if pod.Labels["app.kubernetes.io/component"] == "shards" {
			running++
		}
	}
	if running != wanted.ShardPods.Replicas {
		return fmt.Errorf("there are %d shard pods, and %d are wanted", running, wanted.ShardPods.Replicas)
	}
	return nil
}
