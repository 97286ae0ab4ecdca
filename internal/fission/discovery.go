package fission

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
)

// NoTenantAPI is the message, with the cause and the fix, to show when LacksTenantAPI is true.
const NoTenantAPI = "the cluster does not serve fissiontenants.fission.io/v1: apply the CRDs of this Fission and restart its pods, or use Fission 1.27"

// LacksTenantAPI is true only if the API server lists Fission's resources, and FissionTenant is not among them.
func LacksTenantAPI(ctx context.Context, client discovery.DiscoveryInterface) bool {
	served, err := discovery.ToDiscoveryInterfaceWithContext(client).ServerResourcesForGroupVersionWithContext(ctx, GroupVersion.String())
	return err == nil && !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == TenantResource })
}
