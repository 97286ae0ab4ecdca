package fission

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
)

// connectorResources are those that Fission creates for a MessageQueueTrigger that KEDA serves, in the order of their deletion.
var connectorResources = []schema.GroupVersionResource{
	{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"},
	{Group: "apps", Version: "v1", Resource: "deployments"},
	{Group: "keda.sh", Version: "v1alpha1", Resource: "triggerauthentications"},
}

// DeleteConnectors deletes a namespace's KEDA connectors, which consume messages whether or not they can deliver them.
// They are stateless, and Fission creates them again when it next loads their triggers.
func DeleteConnectors(ctx context.Context, client metadata.Interface, namespace string) (removed []string, _ error) {
	for _, resource := range connectorResources {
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
	return owner.APIVersion == GroupVersion.String() && owner.Kind == "MessageQueueTrigger"
}
