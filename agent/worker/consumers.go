package worker

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
)

const reasonConsumersRemoved = "ConsumersRemoved"

// removeConsumers deletes KEDA's connectors without waiting for the grace period. With routes withdrawn or suspended,
// they would keep consuming messages that they cannot deliver. They are stateless, and the next shard recreates them.
func (r *role) removeConsumers(ctx context.Context, namespace *corev1.Namespace, phase sidecar.Phase) error {
	removed, err := deleteOwnedByTriggers(ctx, r.objects, namespace.Name, r.spec.consumers)
	if len(removed) > 0 {
		r.Reporter.Normal(ctx, report.About(namespace), reasonConsumersRemoved,
			fmt.Sprintf("Removed %s, so that messages stay in their queues. They come back when the namespace is served again.", strings.Join(removed, ", ")))
	}
	if phase == sidecar.Expired && apierrors.IsForbidden(err) {
		slog.DebugContext(ctx, "offboarding has already removed this sidecar's permissions", "namespace", namespace.Name)
		return nil
	}
	return err
}

func deleteOwnedByTriggers(ctx context.Context, client metadata.Interface, namespace string, resources []schema.GroupVersionResource) (removed []string, _ error) {
	for _, resource := range resources {
		objects := client.Resource(resource).Namespace(namespace)
		list, err := objects.List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue // KEDA is not installed.
		}
		if err != nil {
			return removed, fmt.Errorf("listing %s: %w", resource.Resource, err)
		}
		for _, object := range list.Items {
			if object.DeletionTimestamp != nil || !slices.ContainsFunc(object.OwnerReferences, isQueueTrigger) {
				continue
			}
			name := resource.Resource + "/" + object.Name
			err := objects.Delete(ctx, object.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(object.UID))})
			if err != nil && !apierrors.IsNotFound(err) {
				return removed, fmt.Errorf("deleting %s: %w", name, err)
			}
			removed = append(removed, name)
		}
	}
	return removed, nil
}

func isQueueTrigger(owner metav1.OwnerReference) bool {
	return owner.APIVersion == fission.GroupVersion.String() && owner.Kind == "MessageQueueTrigger"
}
