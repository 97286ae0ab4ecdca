package networkpolicy

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
)

// foreignResources are the policy APIs that a NetworkPolicy overrides or widens. The chart's network.yaml lists them too.
var foreignResources = []schema.GroupVersionResource{
	{Group: "policy.networking.k8s.io", Version: "v1alpha1", Resource: "baselineadminnetworkpolicies"},
	{Group: "policy.networking.k8s.io", Version: "v1alpha2", Resource: "clusternetworkpolicies"},
	{Group: "cilium.io", Version: "v2", Resource: "ciliumnetworkpolicies"},
	{Group: "cilium.io", Version: "v2", Resource: "ciliumclusterwidenetworkpolicies"},
	{Group: "crd.projectcalico.org", Version: "v1", Resource: "networkpolicies"},
	{Group: "crd.projectcalico.org", Version: "v1", Resource: "globalnetworkpolicies"},
	{Group: "crd.antrea.io", Version: "v1beta1", Resource: "networkpolicies"},
	{Group: "crd.antrea.io", Version: "v1beta1", Resource: "clusternetworkpolicies"},
}

// Foreign names one policy of another API for each namespace that has any. The key is empty for a cluster-wide policy.
type Foreign map[string]string

// In names a policy that may apply in the namespace, or is empty.
func (f Foreign) In(namespace string) string { return cmp.Or(f[namespace], f[metav1.NamespaceAll]) }

// FindForeign lists the policies of other APIs, apart from those with the AdditiveLabel. It does not read which
// pods they select, because each API has a language of its own for that.
func FindForeign(ctx context.Context, client metadata.Interface) (Foreign, error) {
	found := Foreign{}
	for _, resource := range foreignResources {
		list, err := client.Resource(resource).List(ctx, metav1.ListOptions{LabelSelector: AdditiveLabel + "!=true"})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
		for _, policy := range list.Items {
			found[policy.Namespace] = cmp.Or(found[policy.Namespace], resource.GroupResource().String()+"/"+policy.Name)
		}
	}
	return found, nil
}
