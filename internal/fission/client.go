package fission

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"nswatcher/internal/mirror"
)

// GroupVersion is the API group and version of all of Fission's kinds.
var GroupVersion = schema.GroupVersion{Group: "fission.io", Version: "v1"}

// Kind identifies one of Fission's resources. Spec holds the fields that are read from it.
type Kind[Spec any] struct {
	Name     string
	Resource string
}

// Client decodes the kind as Object[Spec] and List[Spec].
func (k Kind[Spec]) Client(config *rest.Config) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(GroupVersion.WithKind(k.Name), &Object[Spec]{})
	scheme.AddKnownTypeWithName(GroupVersion.WithKind(k.Name+"List"), &List[Spec]{})
	metav1.AddToGroupVersion(scheme, GroupVersion)

	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &GroupVersion
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for %s: %w", k.Resource, err)
	}
	return client, nil
}

// Mirror watches the kind in all namespaces, without labels, annotations, owners and build logs.
func (k Kind[Spec]) Mirror(config *rest.Config) (*mirror.Mirror[*Object[Spec]], error) {
	return k.MirrorWith(config, trimObject)
}

func trimObject[Spec any](o *Object[Spec]) {
	o.Labels, o.Annotations, o.OwnerReferences, o.Status.BuildLog = nil, nil, nil, ""
}

// MirrorWith is Mirror with another choice of what to drop. trim may be nil.
func (k Kind[Spec]) MirrorWith(config *rest.Config, trim func(*Object[Spec])) (*mirror.Mirror[*Object[Spec]], error) {
	client, err := k.Client(config)
	if err != nil {
		return nil, err
	}
	return mirror.New(mirror.Select(client, k.Resource, metav1.NamespaceAll, "", ""), &Object[Spec]{}, trim), nil
}

// List reads the kind once, in one namespace or in all.
func (k Kind[Spec]) List(ctx context.Context, config *rest.Config, namespace string) ([]*Object[Spec], error) {
	client, err := k.Client(config)
	if err != nil {
		return nil, err
	}
	var objects []*Object[Spec]
	_, err = mirror.ReadList(ctx, client.Get().Namespace(namespace).Resource(k.Resource), func(decoder *json.Decoder) error {
		object := &Object[Spec]{}
		objects = append(objects, object)
		err := decoder.Decode(object)
		delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
		return err
	})
	if err != nil {
		return nil, err
	}
	return objects, nil
}

// Get reads one object.
func (k Kind[Spec]) Get(ctx context.Context, config *rest.Config, namespace, name string) (*Object[Spec], error) {
	client, err := k.Client(config)
	if err != nil {
		return nil, err
	}
	object := &Object[Spec]{}
	return object, client.Get().Namespace(namespace).Resource(k.Resource).Name(name).Do(ctx).Into(object)
}

// Reference returns a reference to the object, for recording an Event about it.
func (k Kind[Spec]) Reference(o *Object[Spec]) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: GroupVersion.String(), Kind: k.Name, Namespace: o.Namespace, Name: o.Name, UID: o.UID}
}
