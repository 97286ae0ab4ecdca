package injector

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// releaseVolume breaks a deadlock in a rollout that roll started: the new storage pod waits for a volume, and
// the old pod that holds it waits for the new one to be ready. It returns the name of the pod that it stops, if any.
//
// It scales the old ReplicaSet to zero, as the Deployment controller would have done next. A deleted pod
// would be replaced from the old template, and a changed strategy would conflict with Fission's Helm release.
func (w *workload) releaseVolume(ctx context.Context, client kubernetes.Interface) (string, error) {
	if w.component != fission.Storage {
		return "", nil
	}
	isNew := func(pod *corev1.Pod) bool {
		return pod.Annotations[rolledAnnotation] == w.Spec.Template.Annotations[rolledAnnotation]
	}
	next := slices.IndexFunc(w.pods, func(pod *corev1.Pod) bool { return isNew(pod) && awaitsSandbox(pod) })
	if next < 0 {
		return "", nil
	}
	for _, old := range w.pods {
		owner := metav1.GetControllerOf(old)
		if isNew(old) || old.DeletionTimestamp != nil || owner == nil || owner.Kind != "ReplicaSet" {
			continue
		}
		blocked, err := blocks(ctx, client, old, w.pods[next])
		if err != nil {
			return "", err
		}
		if !blocked {
			continue
		}
		_, err = client.AppsV1().ReplicaSets(w.Namespace).Patch(ctx, owner.Name, types.MergePatchType,
			[]byte(`{"spec":{"replicas":0}}`), metav1.PatchOptions{FieldManager: names.Product}, "scale")
		if err != nil {
			return "", fmt.Errorf("scaling down ReplicaSet %s, whose pod holds the volume that pod %s waits for: %w", owner.Name, w.pods[next].Name, err)
		}
		return old.Name, nil
	}
	return "", nil
}

// awaitsSandbox is false once the pod's volumes are mounted, so an image pull failure does not stop the old pod.
func awaitsSandbox(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodPending &&
		!slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionTrue
		})
}

// blocks reports whether old holds a claim that next cannot use at the same time.
func blocks(ctx context.Context, client kubernetes.Interface, old, next *corev1.Pod) (bool, error) {
	if old.Spec.NodeName == "" {
		return false, nil
	}
	otherNode := next.Spec.NodeName != "" && next.Spec.NodeName != old.Spec.NodeName
	for _, name := range fission.ClaimsOf(next) {
		if !slices.Contains(fission.ClaimsOf(old), name) {
			continue
		}
		claim, err := client.CoreV1().PersistentVolumeClaims(next.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return false, fmt.Errorf("reading the access modes of the storage service's volume: %w", err)
		}
		if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) || otherNode && !fission.IsShared(claim) {
			return true, nil
		}
	}
	return false, nil
}
