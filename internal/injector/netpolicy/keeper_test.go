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
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/networkpolicy"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

func TestTheKeeperRepairsItsPoliciesAndGivesWayToADefaultDeny(t *testing.T) {
	client := fake.NewClientset(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: tenantOwner, UID: "owner"}})
	policies, watching := client.NetworkingV1().NetworkPolicies("a"), make(chan struct{})
	k := &keeper{client: client, owner: tenantOwner, work: queue.New("policies"), mayWrite: func() bool { return true }}
	source := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return policies.List(ctx, o) },
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			defer close(watching)
			return policies.Watch(ctx, o)
		},
	}, client)
	k.wanted = func(_ string, others []*networkingv1.NetworkPolicy) specs { return forTenant(fissionNamespace, others) }
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	ctx := t.Context()
	running.Go(func() { k.watch(ctx, source, func() { k.work.Add("a") }) })
	<-watching
	running.Go(func() { k.work.Run(ctx, 1, k.sync) })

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
	c := &Controller{FissionNamespace: fissionNamespace, Live: settings.NewLive(s), Namespaces: lifecycle.NewNamespaces(s, fissionNamespace)}
	c.Namespaces.SetStatic([]string{"static"}, nil)
	for _, name := range []string{"a", "b", "static", fissionNamespace, "kube-system", "listed", "unlabelled", "leaving"} {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if name == "leaving" {
			namespace.Status.Conditions = []condition.Condition{condition.True(condition.Provisioned, reasons.Provisioned, "")}
		} else if name != "unlabelled" {
			namespace.Labels = s.Labels()
		}
		c.Namespaces.Observe(nil, namespace)
	}
	guarded := func(foreign networkpolicy.Foreign) []string {
		c.foreign.Store(&foreign)
		return slices.DeleteFunc(c.Namespaces.Names(), func(name string) bool { return c.wantedForTenant(name, nil) == nil })
	}
	assert.ElementsMatch(t, []string{"a", "b", "leaving"}, guarded(nil))
	assert.ElementsMatch(t, []string{"a", "leaving"}, guarded(networkpolicy.Foreign{"b": "theirs"}))
	assert.Empty(t, guarded(networkpolicy.Foreign{metav1.NamespaceAll: "theirs"}))
	c.Live.Set(strict())
	assert.ElementsMatch(t, []string{"a", "b", "leaving", "static"}, guarded(nil))
}
