package netpolicy

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/networkpolicy"
	"nswatcher/internal/settings"
)

// synced stands for the mirror of namespaces.
type synced struct{}

func (synced) Run(context.Context) {}
func (synced) HasSynced() bool     { return true }

func TestTheKeeperRepairsItsPoliciesAndGivesWayToADefaultDeny(t *testing.T) {
	client := fake.NewClientset(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: tenantOwner, UID: "owner"}})
	policies, watching := client.NetworkingV1().NetworkPolicies("a"), make(chan struct{})
	k := keeperOf(client, tenantOwner, cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return policies.List(ctx, o) },
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			defer close(watching)
			return policies.Watch(ctx, o)
		},
	}, client))
	k.wanted = func(_ string, others []*networkingv1.NetworkPolicy) specs { return forTenant(fissionNamespace, others) }
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	ctx := t.Context()
	running.Go(func() { k.run(ctx, synced{}) })
	<-watching
	k.work.Add("a")

	// await waits until exactly these policies exist, and ours are as they should be.
	await := func(wanted ...string) {
		t.Helper()
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			list, err := policies.List(ctx, metav1.ListOptions{})
			require.NoError(t, err)
			found := map[string]bool{}
			for _, policy := range list.Items {
				if found[policy.Name] = true; networkpolicy.IsOurs(&policy) {
					assert.Equal(t, forTenant(fissionNamespace, nil)[policy.Name], policy.Spec)
					require.Len(t, policy.OwnerReferences, 1)
					assert.EqualValues(t, "owner", policy.OwnerReferences[0].UID)
				}
			}
			assert.Equal(t, wanted, slices.Sorted(maps.Keys(found)))
		}, 20*time.Second, 5*time.Millisecond)
	}
	update := func(policy *networkingv1.NetworkPolicy) {
		t.Helper()
		_, err := policies.Update(ctx, policy, metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	await(networkpolicy.Builders, networkpolicy.Functions)

	widened, err := policies.Get(ctx, networkpolicy.Functions, metav1.GetOptions{})
	require.NoError(t, err)
	widened.Spec.Ingress = append(widened.Spec.Ingress, networkingv1.NetworkPolicyIngressRule{})
	update(widened)
	require.NoError(t, policies.Delete(ctx, networkpolicy.Builders, metav1.DeleteOptions{}))
	await(networkpolicy.Builders, networkpolicy.Functions)

	deny, err := policies.Create(ctx, denying("deny", metav1.LabelSelector{}), metav1.CreateOptions{})
	require.NoError(t, err)
	await("deny")
	deny.Labels = map[string]string{networkpolicy.AdditiveLabel: "true"}
	update(deny)
	await("deny", networkpolicy.Builders, networkpolicy.Functions)
	deny.Labels = nil
	update(deny)
	await("deny")
	deny.Spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeEgress}
	update(deny)
	await("deny", networkpolicy.Builders, networkpolicy.Functions)
}

func TestWhichNamespacesGetPolicies(t *testing.T) {
	s := settings.Default()
	s.ProtectedNamespaces = []string{"listed"}
	for name, wanted := range map[string]bool{"a": true, fissionNamespace: false, "kube-system": false, "listed": false} {
		assert.Equal(t, wanted, isTenant(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: s.Labels()}}, fissionNamespace, s), name)
	}
	unlabelled := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	assert.False(t, isTenant(unlabelled, fissionNamespace, s))
	unlabelled.Status.Conditions = []corev1.NamespaceCondition{{Type: condition.Provisioned}}
	assert.True(t, isTenant(unlabelled, fissionNamespace, s), "in its grace period")
}
