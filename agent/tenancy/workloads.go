package tenancy

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"nswatcher/internal/names"
)

const (
	executorTypeLabel = "executorType"
	poolType          = "poolmgr"
	builderSelector   = "owner=buildermgr"
	fetcherContainer  = "fetcher"
	// parkedLabel holds the size of a pool that offboarding has emptied. It stands in place of
	// executorTypeLabel, by which the rest of the workloads are found and deleted.
	parkedLabel = names.AnnotationPrefix + "parked-pool"
	// keySchemeAnnotation on a pod has the executor sign with the tenant's key, and not with the master's.
	keySchemeAnnotation = "fission.io/auth-key-scheme"
)

// hasWorkloads spares a new namespace the requests of prepareWorkloads. It is true if that cannot be told.
func (b *backend) hasWorkloads(ctx context.Context, namespace string) bool {
	deployments, err := b.client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{Limit: 1})
	return err != nil || len(deployments.Items) > 0
}

// prepareWorkloads makes what an offboarding or an earlier Fission has left fit for a tenant.
func (b *backend) prepareWorkloads(ctx context.Context, namespace *corev1.Namespace) error {
	if err := b.refillPools(ctx, namespace.Name); err != nil || b.tenantOf(namespace) != nil || b.isStatic(namespace.Name) {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error { return b.retireOldFetchers(ctx, namespace.Name) })
}

// parkPools empties the pools and keeps their Deployments. The executor remembers a pool for as long as
// it runs and never makes its Deployment twice, so a deleted one would stay dead when the label is back.
func (b *backend) parkPools(ctx context.Context, namespace string) error {
	pools, err := b.client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{LabelSelector: executorTypeLabel + "=" + poolType})
	if err != nil {
		return explain("list the pools", err)
	}
	for _, pool := range pools.Items {
		patch := fmt.Sprintf(`{"metadata":{"labels":{%q:null,%q:"%d"}},"spec":{"replicas":0}}`, executorTypeLabel, parkedLabel, ptr.Deref(pool.Spec.Replicas, 1))
		// Without our binding nothing can be done, and the executor's role warns of what is left.
		if err := b.patchPool(ctx, &pool.ObjectMeta, patch); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return nil
}

func (b *backend) refillPools(ctx context.Context, namespace string) error {
	pools, err := b.client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{LabelSelector: parkedLabel})
	if err != nil {
		return explain("list the parked pools", err)
	}
	for _, pool := range pools.Items {
		size, err := strconv.ParseUint(pool.Labels[parkedLabel], 10, 31)
		if err != nil {
			size = 1
		}
		patch := fmt.Sprintf(`{"metadata":{"labels":{%q:%q,%q:null}},"spec":{"replicas":%d}}`, executorTypeLabel, poolType, parkedLabel, size)
		if err := b.patchPool(ctx, &pool.ObjectMeta, patch); err != nil {
			return err
		}
	}
	return nil
}

// keyPools marks the pools that a call made the executor set up before it knew of the tenant, as happens
// under traffic during an upgrade. Their next pods would have the tenant's key and refuse the executor.
func (b *backend) keyPools(ctx context.Context, namespace string) error {
	if t := b.ourTenant(namespace); t == nil || !t.hasKeys() {
		return nil
	}
	pools, err := b.client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{LabelSelector: executorTypeLabel + "=" + poolType})
	if err != nil {
		return explain("list the pools", err)
	}
	for _, pool := range pools.Items {
		if pool.Spec.Template.Annotations[keySchemeAnnotation] != "" {
			continue
		}
		patch := fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{%q:"namespace"}}}}}`, keySchemeAnnotation)
		if err := b.patchPool(ctx, &pool.ObjectMeta, patch); err != nil {
			return err
		}
	}
	return nil
}

func (b *backend) patchPool(ctx context.Context, pool *metav1.ObjectMeta, patch string) error {
	_, err := b.client.AppsV1().Deployments(pool.Namespace).Patch(ctx, pool.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return explain("update Deployment/"+pool.Name, ignoreGone(err))
}

// retireOldFetchers deletes what an earlier Fission ran in the namespace, whose fetchers cannot sign their
// requests. The executor does so as it starts, but only in the namespaces that it then serves.
func (b *backend) retireOldFetchers(ctx context.Context, namespace string) error {
	deployments, pods := b.client.AppsV1().Deployments(namespace), b.client.CoreV1().Pods(namespace)
	for _, selector := range []string{executorTypeLabel, builderSelector} {
		found, err := deployments.List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return explain("list Fission's Deployments", err)
		}
		for _, d := range found.Items {
			if !b.hasOldFetcher(&d.Spec.Template.Spec) {
				continue
			}
			// The executor may be taking this one over.
			unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &d.ResourceVersion}}
			if err := ignoreGone(deployments.Delete(ctx, d.Name, unchanged)); err != nil {
				return explain("delete the outdated Deployment/"+d.Name, err)
			}
		}
	}
	found, err := pods.List(ctx, metav1.ListOptions{LabelSelector: executorTypeLabel})
	if err != nil {
		return explain("list the function pods", err)
	}
	for _, pod := range found.Items {
		if len(pod.OwnerReferences) > 0 || !b.hasOldFetcher(&pod.Spec) {
			continue
		}
		if err := ignoreGone(pods.Delete(ctx, pod.Name, metav1.DeleteOptions{})); err != nil {
			return explain("delete the outdated Pod/"+pod.Name, err)
		}
	}
	return nil
}

func (b *backend) hasOldFetcher(pod *corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == fetcherContainer && c.Image != b.fetcherImage })
}

func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
