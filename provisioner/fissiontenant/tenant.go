package fissiontenant

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

const tenantKind = "FissionTenant"

// fissionTenant has only the fields of a FissionTenant that we read or set.
type fissionTenant struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              tenantSpec   `json:"spec"`
	Status            tenantStatus `json:"status,omitzero"`
}

type tenantSpec struct {
	Namespace         string `json:"namespace"`
	FunctionNamespace string `json:"functionNamespace,omitempty"`
}

type tenantStatus struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

type tenantList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []fissionTenant `json:"items"`
}

func (t *fissionTenant) clone() *fissionTenant {
	return &fissionTenant{TypeMeta: t.TypeMeta, ObjectMeta: *t.DeepCopy(), Spec: t.Spec, Status: tenantStatus{slices.Clone(t.Status.Conditions)}}
}

func (t *fissionTenant) DeepCopyObject() runtime.Object { return t.clone() }

func (l *tenantList) DeepCopyObject() runtime.Object {
	list := &tenantList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		list.Items = append(list.Items, *l.Items[i].clone())
	}
	return list
}

func (t *fissionTenant) String() string { return tenantKind + "/" + t.Name }

func (t *fissionTenant) isOurs() bool { return names.IsMarked(t) }

func (t *fissionTenant) isMarked() bool {
	return t.Labels[names.ManagedByLabel] == names.Product && t.Annotations[names.OwnedAnnotation] != ""
}

// isMadeFor checks the owner reference. A restored FissionTenant has none, or one to an earlier namespace.
func (t *fissionTenant) isMadeFor(namespace *corev1.Namespace) bool {
	return slices.ContainsFunc(t.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == namespace.UID })
}

// isBeingDeleted is also true if the owner is an earlier namespace of this name, so garbage collection is pending.
func (t *fissionTenant) isBeingDeleted(namespace *corev1.Namespace) bool {
	return t.DeletionTimestamp != nil || slices.ContainsFunc(t.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "Namespace" && owner.Name == namespace.Name && owner.UID != namespace.UID
	})
}

// provisioningConditions decide whether a FissionTenant works. A later Fission version may
// add other conditions that are False when healthy.
var provisioningConditions = []string{"Ready", "RBACProvisioned", "ServiceAccountsReady", "AuthKeyProvisioned"}

// failure returns the condition in which Fission's controller reports a problem, or nil.
func (t *fissionTenant) failure() *metav1.Condition {
	for i, c := range t.Status.Conditions {
		if c.Status == metav1.ConditionFalse && c.ObservedGeneration == t.Generation && slices.Contains(provisioningConditions, c.Type) {
			return &t.Status.Conditions[i]
		}
	}
	return nil
}

func (t *fissionTenant) isReady() bool {
	ready := meta.FindStatusCondition(t.Status.Conditions, "Ready")
	return ready != nil && ready.ObservedGeneration == t.Generation && t.failure() == nil
}

// hasKeys is false where Fission's internal authentication is off.
func (t *fissionTenant) hasKeys() bool {
	return meta.IsStatusConditionTrue(t.Status.Conditions, "AuthKeyProvisioned")
}

// tenantClient writes FissionTenants. Patches and deletes include the UID, so they cannot affect a recreated object.
type tenantClient struct{ *rest.RESTClient }

func newTenantClient(config *rest.Config) (tenantClient, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(fission.GroupVersion.WithKind(tenantKind), &fissionTenant{})
	scheme.AddKnownTypeWithName(fission.GroupVersion.WithKind(tenantKind+"List"), &tenantList{})
	metav1.AddToGroupVersion(scheme, fission.GroupVersion)

	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &fission.GroupVersion
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return tenantClient{}, fmt.Errorf("making a client for %s: %w", fission.TenantResource, err)
	}
	return tenantClient{client}, nil
}

func (c tenantClient) create(ctx context.Context, namespace *corev1.Namespace) (*fissionTenant, error) {
	t := &fissionTenant{
		ObjectMeta: metav1.ObjectMeta{
			Name:            namespace.Name,
			Labels:          map[string]string{names.ManagedByLabel: names.Product},
			Annotations:     map[string]string{names.OwnedAnnotation: "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}},
		},
		Spec: tenantSpec{Namespace: namespace.Name},
	}
	return t, c.Post().Resource(fission.TenantResource).Body(t).Do(ctx).Into(t)
}

func (c tenantClient) remove(ctx context.Context, t *fissionTenant) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &t.UID}}
	return c.Delete().Resource(fission.TenantResource).Name(t.Name).Body(options).Do(ctx).Error()
}

// tenantPatch is a merge patch, in which nil removes a key.
type tenantPatch struct {
	Metadata struct {
		UID         types.UID          `json:"uid"`
		Labels      map[string]*string `json:"labels"`
		Annotations map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Spec map[string]*string `json:"spec,omitempty"`
}

// triggerReconcile restores our label and annotation, and makes Fission's controller create
// whatever is missing. That controller reacts only to spec changes, so this toggles
// functionNamespace between unset and the namespace's name, which mean the same.
func (c tenantClient) triggerReconcile(ctx context.Context, t *fissionTenant) (*fissionTenant, error) {
	var same *string
	if t.Spec.FunctionNamespace == "" {
		same = &t.Spec.Namespace
	}
	return c.patch(ctx, t, new(names.Product), new("true"), map[string]*string{"functionNamespace": same})
}

func (c tenantClient) disown(ctx context.Context, t *fissionTenant) error {
	_, err := c.patch(ctx, t, nil, nil, nil)
	return err
}

func (c tenantClient) patch(ctx context.Context, t *fissionTenant, label, annotation *string, spec map[string]*string) (*fissionTenant, error) {
	patch := tenantPatch{Spec: spec}
	patch.Metadata.UID = t.UID
	patch.Metadata.Labels = map[string]*string{names.ManagedByLabel: label}
	patch.Metadata.Annotations = map[string]*string{names.OwnedAnnotation: annotation}
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	patched := &fissionTenant{}
	return patched, c.Patch(types.MergePatchType).Resource(fission.TenantResource).Name(t.Name).Body(body).Do(ctx).Into(patched)
}
