package exclusive

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/manifest"
)

func TestOurNetworkPoliciesGiveWayToOtherPolicyAPIs(t *testing.T) {
	lab.Use(t, lab.Install{})
	manifest.ServeKind(t, schema.GroupVersionResource{Group: "policy.networking.k8s.io", Version: "v1alpha1", Resource: "baselineadminnetworkpolicies"}, "BaselineAdminNetworkPolicy", "Cluster")
	manifest.ServeKind(t, schema.GroupVersionResource{Group: "cilium.io", Version: "v2", Resource: "ciliumnetworkpolicies"}, "CiliumNetworkPolicy", "Namespaced")
	static := lab.Static(t)
	static.Label()
	t.Cleanup(static.Unlabel)
	static.WaitReady()
	home, first, second := lab.FissionNamespace(), lab.Managed(t), lab.Managed(t)
	waitGuarded := func(want ...string) {
		t.Helper()
		lab.Eventually(t, fmt.Sprint("NetworkPolicies in just ", want), func() error {
			for _, namespace := range []string{home, static.Name, first.Name, second.Name} {
				policies := lab.Run(t, "kubectl", "get", "networkpolicies", "-n", namespace, "-o", "name")
				if (policies != "") != slices.Contains(want, namespace) {
					return fmt.Errorf("%s has %q", namespace, policies)
				}
			}
			return nil
		})
	}
	waitGuarded(home, first.Name, second.Name)

	lab.Apply(t, "---\n{apiVersion: policy.networking.k8s.io/v1alpha1, kind: BaselineAdminNetworkPolicy, metadata: {name: default}}")
	waitGuarded()
	check.Run(t).One(t, "other-policy-apis", "warn", "in any namespace")

	lab.Apply(t, "---\n{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicy, metadata: {name: allowed, namespace: "+first.Name+"}}")
	lab.Run(t, "kubectl", "delete", "baselineadminnetworkpolicy", "default")
	waitGuarded(home, second.Name)
	assert.Equal(t, corev1.EventTypeWarning, first.WaitEvent("NetworkPoliciesWithdrawn", "allowed").Type)

	first.Kubectl("label", "ciliumnetworkpolicy", "allowed", "nswatcher.fission.io/additive=true")
	waitGuarded(home, first.Name, second.Name)
}
