package lab

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// StandbySelector selects the pods that stand by for the executor's Lease.
const StandbySelector = "app.kubernetes.io/name=nswatcher,app.kubernetes.io/component=standby"

// Standbys leaves out those that are stopping.
func Standbys(t testing.TB) []corev1.Pod {
	t.Helper()
	return Pods(t, FissionNamespace(), StandbySelector)
}

// standbysAreAsWanted covers the moment between an upgrade and the injector's change to their Deployment.
func standbysAreAsWanted(namespace string, workloads []workload, pods []corev1.Pod) error {
	var wanted struct {
		Standbys struct{ Replicas int32 }
	}
	if configMap, err := Kube.CoreV1().ConfigMaps(namespace).Get(background, "nswatcher", metav1.GetOptions{}); err == nil {
		_ = yaml.Unmarshal([]byte(configMap.Data["settings.json"]), &wanted) // A test may have spoiled it.
	}
	executor := slices.IndexFunc(workloads, func(w workload) bool { return w.name == "executor" })
	if executor < 0 || slices.ContainsFunc(workloads[executor].template.Spec.Containers[0].Env, func(v corev1.EnvVar) bool { return v.Name == "FISSION_TENANCY_MODE" }) {
		wanted.Standbys.Replicas = 0
	}
	var running int32
	for _, pod := range pods {
		if pod.Labels["app.kubernetes.io/component"] == "standby" {
			running++
		}
	}
	if running != wanted.Standbys.Replicas {
		return fmt.Errorf("there are %d standbys, and %d are wanted", running, wanted.Standbys.Replicas)
	}
	return nil
}
