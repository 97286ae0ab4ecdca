package mirror

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
)

// Metadata mirrors only the metadata of a resource, so the API server sends nothing else. trim may be nil.
func Metadata(client metadata.Interface, resource schema.GroupVersionResource, namespace, labelSelector string, trim func(*metav1.PartialObjectMetadata)) *Mirror[*metav1.PartialObjectMetadata] {
	objects := client.Resource(resource).Namespace(namespace)
	return New(Persistent(resource.Resource, &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = labelSelector
			return objects.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = labelSelector
			return objects.Watch(ctx, options)
		},
	}), &metav1.PartialObjectMetadata{}, trim)
}
