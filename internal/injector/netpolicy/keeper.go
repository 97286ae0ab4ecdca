package netpolicy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/settings"
)

// Each set of policies is owned by a ClusterRole that the chart renders only while the set is
// wanted. So the garbage collector removes the set when its value is turned off, and on an uninstall.
const (
	fissionOwner = names.Product + "-network"
	tenantOwner  = names.Product + "-tenant-network"
)

// keeper is the controller for one set of policies.
type keeper struct {
	client   kubernetes.Interface
	policies *mirror.Mirror[*networkingv1.NetworkPolicy]
	owner    string
	wanted   func(namespace string, others []*networkingv1.NetworkPolicy) specs
	work     workqueue.TypedRateLimitingInterface[string]
}

// KeepFission reconciles the policies for Fission's own pods until ctx ends. home is Fission's namespace.
func KeepFission(ctx context.Context, config *rest.Config, home string, s settings.Settings) error {
	if !s.NetworkPolicy.Enabled && !s.Isolated().Network {
		return nil
	}
	k, err := newKeeper(config, home, fissionOwner)
	if err != nil {
		return err
	}
	pods := mirror.New(mirror.Select(k.client.CoreV1().RESTClient(), "pods", home, fission.SvcLabel, ""), &corev1.Pod{},
		func(pod *corev1.Pod) {
			pod.Annotations, pod.Spec, pod.Status = nil, corev1.PodSpec{}, corev1.PodStatus{}
		})
	pods.OnNamespaceChange(k.work.Add)
	k.wanted = func(_ string, others []*networkingv1.NetworkPolicy) specs { return forFission(s, pods.All(), others) }
	k.work.Add(home)
	k.run(ctx, pods)
	return nil
}

// KeepTenants reconciles the policies for function and builder pods until ctx ends.
func KeepTenants(ctx context.Context, config *rest.Config, home string, s settings.Settings) error {
	if !s.Isolated().Network {
		return nil
	}
	k, err := newKeeper(config, metav1.NamespaceAll, tenantOwner)
	if err != nil {
		return err
	}
	namespaces := mirror.New(mirror.Select(k.client.CoreV1().RESTClient(), "namespaces", metav1.NamespaceAll, "", ""), &corev1.Namespace{},
		func(n *corev1.Namespace) { n.Annotations = nil })
	namespaces.OnChange(func(_, after *corev1.Namespace) {
		if after != nil {
			k.work.Add(after.Name)
		}
	})
	k.wanted = func(name string, others []*networkingv1.NetworkPolicy) specs {
		if namespace, found := namespaces.Get("", name); found && isTenant(namespace, home, s) {
			return forTenant(home, others)
		}
		return nil
	}
	k.run(ctx, namespaces)
	return nil
}

// isTenant is also true during the offboarding grace period, while function pods still run.
func isTenant(namespace *corev1.Namespace, home string, s settings.Settings) bool {
	if namespace.Name == home || strings.HasPrefix(namespace.Name, "kube-") || slices.Contains(s.ProtectedNamespaces, namespace.Name) {
		return false
	}
	return labels.SelectorFromSet(s.Labels()).Matches(labels.Set(namespace.Labels)) || slices.ContainsFunc(namespace.Status.Conditions, condition.IsOurs)
}

func newKeeper(config *rest.Config, namespace, owner string) (*keeper, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	return keeperOf(client, owner, mirror.Select(client.NetworkingV1().RESTClient(), "networkpolicies", namespace, "", "")), nil
}

func keeperOf(client kubernetes.Interface, owner string, policies cache.ListerWatcher) *keeper {
	k := &keeper{
		client: client, owner: owner,
		policies: mirror.New(policies, &networkingv1.NetworkPolicy{}, trimPolicy),
		work:     workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 5*time.Second)),
	}
	k.policies.OnNamespaceChange(k.work.Add)
	return k
}

func trimPolicy(policy *networkingv1.NetworkPolicy) {
	policy.Annotations = nil
	if !IsOurs(policy) {
		policy.Spec.Ingress, policy.Spec.Egress = nil, nil
	}
}

func (k *keeper) run(ctx context.Context, subjects mirror.Source) {
	var mirrors sync.WaitGroup
	defer mirrors.Wait()
	context.AfterFunc(ctx, k.work.ShutDown)
	mirrors.Go(func() { k.policies.Run(ctx) })
	mirrors.Go(func() { subjects.Run(ctx) })
	if !mirror.AwaitSync(ctx, k.policies, subjects) {
		return
	}
	for {
		namespace, stopped := k.work.Get()
		if stopped || ctx.Err() != nil {
			return
		}
		if err := k.sync(ctx, namespace); err == nil {
			k.work.Forget(namespace)
		} else if ctx.Err() == nil {
			slog.Warn("the NetworkPolicies could not be written, and will be tried again", "namespace", namespace, "error", err)
			k.work.AddRateLimited(namespace)
		}
		k.work.Done(namespace)
	}
}

func (k *keeper) sync(ctx context.Context, namespace string) error {
	present := k.policies.In(namespace)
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
		errs = append(errs, k.write(ctx, namespace, name, spec))
	}
	return errors.Join(errs...)
}

func (k *keeper) owns(policy *networkingv1.NetworkPolicy) bool {
	return IsOurs(policy) && slices.ContainsFunc(policy.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Name == k.owner })
}

// write replaces the whole policy, so that rules added by others are removed.
func (k *keeper) write(ctx context.Context, namespace, name string, spec networkingv1.NetworkPolicySpec) error {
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
	if _, exists := k.policies.Get(namespace, name); exists {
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
