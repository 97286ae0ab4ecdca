package check

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"nswatcher/internal/fission"
)

// storageRollout warns of a storage Deployment whose old and new pods would wait for each other.
func (c *cluster) storageRollout(ctx context.Context) []finding {
	const id check = "storage-rollout"
	const subject = "whether a rollout of the storage service can stall"
	storage, found := c.workload(fission.Storage)
	if !found || len(fission.ClaimsOf(storage.pod)) == 0 {
		return nil
	}
	deployment, err := c.client.AppsV1().Deployments(c.fissionNamespace).Get(ctx, storage.Name, metav1.GetOptions{})
	if err != nil {
		return []finding{id.unknown(subject, err)}
	}
	if stopsOldPodFirst(deployment) {
		return []finding{id.pass("a rollout of the storage service does not wait for the new pod before it stops the old one")}
	}
	for _, name := range fission.ClaimsOf(storage.pod) {
		claim, err := c.client.CoreV1().PersistentVolumeClaims(c.fissionNamespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return []finding{id.unknown(subject, err)}
		}
		if !fission.IsShared(claim) {
			return []finding{id.warn("the storage service is replaced by a rolling update, but its volume %s has the access modes %s", name, claim.Spec.AccessModes).
				withSymptom("a new pod that cannot mount the volume never starts, and the old pod keeps running, with Fission's pruner if that is on; nswatcher unblocks only the rollouts that it starts").
				withFix("set storagesvc.deploymentStrategy.type=Recreate in Fission's Helm values; on Fission 1.20, patch the Deployment's strategy")}
		}
	}
	return []finding{id.pass("the storage service's old and new pods can share its volume")}
}

func stopsOldPodFirst(deployment *appsv1.Deployment) bool {
	strategy := deployment.Spec.Strategy
	if strategy.RollingUpdate == nil {
		return strategy.Type == appsv1.RecreateDeploymentStrategyType
	}
	// The API server has validated both values. If both come to zero, Kubernetes lets one pod be unavailable.
	replicas := int(ptr.Deref(deployment.Spec.Replicas, 1))
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, replicas, false)
	surge, _ := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxSurge, replicas, true)
	if unavailable == 0 && surge == 0 {
		unavailable = 1
	}
	return unavailable >= replicas
}

// storagePersistence fails only before an install or an upgrade, which is when the storage pod would be replaced.
func (c *cluster) storagePersistence(context.Context) []finding {
	const id check = "storage-persistence"
	storage, found := c.workload(fission.Storage)
	switch {
	case !found:
		return nil
	case !fission.KeepsArchivesInPod(storage.pod):
		return []finding{id.pass("the archives outlast the storage service's pod")}
	}
	report := id.warn
	if c.pre {
		report = id.fail
	}
	return []finding{report("the storage service keeps its archives inside its pod").
		withSymptom("nswatcher does not replace that pod, so its sidecar stays missing or out of date").withFix("%s", fission.PersistenceFix)}
}
