package netpolicy

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"nswatcher/internal/api/names"
	"nswatcher/internal/mirror"
	"nswatcher/internal/networkpolicy"
	"nswatcher/queue"
)

// Each set of policies is owned by a ClusterRole that the chart renders only while the set is
// wanted. So the garbage collector removes the set when its value is turned off, and on an uninstall.
const (
	fissionOwner = names.Product + "-network"
	tenantOwner  = names.Product + "-tenant-network"
)

// keeper is the controller for one set of policies. Its queue holds namespaces.
type keeper struct {
	client kubernetes.Interface
	owner  string
	work   *queue.Queue
	// policies is nil while the set is turned off, and until its first list.
	policies atomic.Pointer[mirror.Mirror[*networkingv1.NetworkPolicy]]
	// mayWrite is false in a replica that does not lead, and until the policies of other APIs are known.
	mayWrite func() bool
	wanted   func(namespace string, others []*networkingv1.NetworkPolicy) specs
}

func trimPolicy(policy *networkingv1.NetworkPolicy) {
	policy.Annotations = nil
	if !networkpolicy.IsOurs(policy) {
		policy.Spec.Ingress, policy.Spec.Egress = nil, nil
	}
}

// watch follows the policies until ctx ends. The injector may list them only while the set is turned on.
func (k *keeper) watch(ctx context.Context, source cache.ListerWatcher, resync func()) {
	policies := mirror.New(source, &networkingv1.NetworkPolicy{}, trimPolicy)
	policies.OnNamespaceChange(k.work.Add)
	go policies.Run(ctx)
	if policies.AwaitSync(ctx) {
		k.policies.Store(policies)
		resync()
	}
	<-ctx.Done()
	k.policies.Store(nil)
}

func (k *keeper) sync(ctx context.Context, item queue.Item) error {
	namespace, policies := item.Name, k.policies.Load()
	if policies == nil || !k.mayWrite() {
		return nil
	}
	present := policies.In(namespace)
	wanted := k.wanted(namespace, slices.DeleteFunc(slices.Clone(present), func(p *networkingv1.NetworkPolicy) bool { return !overridesOurs(p) }))
	var errs []error
	for _, policy := range present {
		spec, isWanted := wanted[policy.Name]
		switch {
		case !k.owns(policy):
		case !isWanted:
			if err := k.client.NetworkingV1().NetworkPolicies(namespace).Delete(ctx, policy.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
				errs = append(errs, err)
			}
		case equality.Semantic.DeepEqual(spec, policy.Spec):
			delete(wanted, policy.Name)
		}
	}
	for name, spec := range wanted {
		_, exists := policies.Get(namespace, name)
		errs = append(errs, k.write(ctx, namespace, name, spec, exists))
	}
	return errors.Join(errs...)
}

func (k *keeper) owns(policy *networkingv1.NetworkPolicy) bool {
	return networkpolicy.IsOurs(policy) && slices.ContainsFunc(policy.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Name == k.owner })
}

// write replaces the whole policy, so that rules added by others are removed.
func (k *keeper) write(ctx context.Context, namespace, name string, spec networkingv1.NetworkPolicySpec, exists bool) error {
	owner, err := k.client.RbacV1().ClusterRoles().Get(ctx, k.owner, metav1.GetOptions{})
	if err != nil {
		return err
	}
	policy := &networkingv1.NetworkPolicy{
		TypeMeta: metav1.TypeMeta{APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: "NetworkPolicy"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, Labels: map[string]string{names.ManagedByLabel: names.Product},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: owner.Name, UID: owner.UID}},
		},
		Spec: spec,
	}
	policies := k.client.NetworkingV1().NetworkPolicies(namespace)
	if exists {
		_, err = policies.Update(ctx, policy, metav1.UpdateOptions{FieldManager: names.Product})
		return err
	}
	// Use server-side apply, because RBAC resourceNames cannot restrict a plain create.
	body, err := json.Marshal(policy)
	if err != nil {
		return err
	}
	_, err = policies.Patch(ctx, name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: names.Product, Force: ptr.To(true)})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
