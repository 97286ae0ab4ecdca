package check

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/api/names"
	"nswatcher/internal/cli/install"
	"nswatcher/internal/fission"
)

func (c *cluster) shardPods(ctx context.Context) []finding {
	const id check = "shard-pods"
	wanted := c.injected.Settings.ShardPods.Replicas
	if wanted == 0 || c.serving() != fission.ByShards {
		return nil
	}
	deployment, err := c.client.AppsV1().Deployments(c.fissionNamespace).Get(ctx, names.ShardPods, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return []finding{id.fail("Deployment %s is missing", names.ShardPods).withSymptom("the executor's sidecar runs every shard").
			withFix("see `kubectl -n %s logs deployment/%s`", c.fissionNamespace, names.Injector)}
	case err != nil:
		return []finding{id.unknown("whether the shard pods run", err)}
	default:
		return []finding{shardPodsFinding(id, deployment, wanted)}
	}
}

func shardPodsFinding(id check, deployment *appsv1.Deployment, wanted int32) finding {
	const symptom = "there is less capacity for tenants than you configured"
	if why := cannotCreate(deployment); why != "" {
		return id.fail("Deployment %s cannot create a pod: %s", deployment.Name, why).withSymptom(symptom).withFix("relax that quota or policy, or change shardPods.resources")
	}
	if ready := deployment.Status.ReadyReplicas; ready < wanted {
		return id.warn("%d of %d shard pods are ready", ready, wanted).withSymptom(symptom).
			withFix("see `kubectl -n %s describe pods -l %s`", deployment.Namespace, labels.Set(names.ShardPodLabels()))
	}
	return id.pass("all %d shard pods are ready", wanted)
}

// readyShardPods lists the shard pods that can be queried for their shards.
func (c *cluster) readyShardPods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := c.client.CoreV1().Pods(c.fissionNamespace).List(ctx, metav1.ListOptions{LabelSelector: labels.Set(names.ShardPodLabels()).String()})
	if err != nil {
		return nil, err
	}
	var ready []corev1.Pod
	for _, pod := range list.Items {
		if install.IsReadyShardPod(&pod) {
			ready = append(ready, pod)
		}
	}
	return ready, nil
}
