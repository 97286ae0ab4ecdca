package fissiontenant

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

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/provisioner"
)

const (
	fetcherContainer = "fetcher"
	// parkedLabel holds the size of a pool that offboarding has scaled to zero. It replaces
	// fission.ExecutorTypeLabel, which selects the workloads to delete.
	parkedLabel = names.AnnotationPrefix + "parked-pool"
	// keySchemeAnnotation on a pod makes the executor sign requests with the namespace's key instead of the master key.
	keySchemeAnnotation = "fission.io/auth-key-scheme"
)

// hasWorkloads lets a new namespace skip the requests of prepareWorkloads. It returns true if the list fails.
func (b *Backend) hasWorkloads(ctx context.Context, namespace string) bool {
	deployments, err := b.Client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{Limit: 1})
	return err != nil || len(deployments.Items) > 0
}

// prepareWorkloads restores the pools that an offboarding parked, and deletes workloads of an earlier Fission version.
func (b *Backend) prepareWorkloads(ctx context.Context, namespace *corev1.Namespace) error {
	if err := b.refillPools(ctx, namespace.Name); err != nil || b.tenantOf(namespace) != nil || b.IsStatic(namespace.Name) {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error { return b.deleteOldFetchers(ctx, namespace.Name) })
}

// parkPools scales the pools to zero and keeps their Deployments. A running executor remembers each pool and never
// recreates its Deployment, so a deleted one would not come back when the label does.
func (b *Backend) parkPools(ctx context.Context, namespace string) error {
	pools, err := b.Client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{LabelSelector: fission.ExecutorTypeLabel + "=" + fission.PoolExecutor})
	if err != nil {
		return provisioner.Explain("list the pools", err)
	}
	for _, pool := range pools.Items {
		patch := fmt.Sprintf(`{"metadata":{"labels":{%q:null,%q:"%d"}},"spec":{"replicas":0}}`, fission.ExecutorTypeLabel, parkedLabel, ptr.Deref(pool.Spec.Replicas, 1))
		// Without our RoleBinding nothing can be done. The executor's role warns about what is left.
		if err := b.patchPool(ctx, &pool.ObjectMeta, patch); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return nil
}

func (b *Backend) refillPools(ctx context.Context, namespace string) error {
	pools, err := b.Client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{LabelSelector: parkedLabel})
	if err != nil {
		return provisioner.Explain("list the parked pools", err)
	}
	for _, pool := range pools.Items {
		size, err := strconv.ParseUint(pool.Labels[parkedLabel], 10, 31)
		if err != nil {
			size = 1
		}
		patch := fmt.Sprintf(`{"metadata":{"labels":{%q:%q,%q:null}},"spec":{"replicas":%d}}`, fission.ExecutorTypeLabel, fission.PoolExecutor, parkedLabel, size)
		if err := b.patchPool(ctx, &pool.ObjectMeta, patch); err != nil {
			return err
		}
	}
	return nil
}

// setPoolKeyScheme annotates the pools that the executor created before it saw the FissionTenant, which happens under
// traffic during an upgrade. Otherwise their next pods would have the namespace's key and reject the executor.
func (b *Backend) setPoolKeyScheme(ctx context.Context, namespace string) error {
	if t := b.ourTenant(namespace); t == nil || !t.hasKeys() {
		return nil
	}
	pools, err := b.Client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{LabelSelector: fission.ExecutorTypeLabel + "=" + fission.PoolExecutor})
	if err != nil {
		return provisioner.Explain("list the pools", err)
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

func (b *Backend) patchPool(ctx context.Context, pool *metav1.ObjectMeta, patch string) error {
	_, err := b.Client.AppsV1().Deployments(pool.Namespace).Patch(ctx, pool.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return provisioner.Explain("update Deployment/"+pool.Name, ignoreGone(err))
}

// deleteOldFetchers deletes the workloads of an earlier Fission version, whose fetchers cannot sign their requests.
// The executor does this at startup, but only in the namespaces that it serves at that time.
func (b *Backend) deleteOldFetchers(ctx context.Context, namespace string) error {
	deployments, pods := b.Client.AppsV1().Deployments(namespace), b.Client.CoreV1().Pods(namespace)
	for _, selector := range []string{fission.ExecutorTypeLabel, fission.BuilderSelector} {
		found, err := deployments.List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return provisioner.Explain("list Fission's Deployments", err)
		}
		for _, d := range found.Items {
			if !b.hasOldFetcher(&d.Spec.Template.Spec) {
				continue
			}
			// Delete it only if unchanged, because the executor may be adopting it.
			unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &d.ResourceVersion}}
			if err := ignoreGone(deployments.Delete(ctx, d.Name, unchanged)); err != nil {
				return provisioner.Explain("delete the outdated Deployment/"+d.Name, err)
			}
		}
	}
	found, err := pods.List(ctx, metav1.ListOptions{LabelSelector: fission.ExecutorTypeLabel})
	if err != nil {
		return provisioner.Explain("list the function pods", err)
	}
	for _, pod := range found.Items {
		if len(pod.OwnerReferences) > 0 || !b.hasOldFetcher(&pod.Spec) {
			continue
		}
		if err := ignoreGone(pods.Delete(ctx, pod.Name, metav1.DeleteOptions{})); err != nil {
			return provisioner.Explain("delete the outdated Pod/"+pod.Name, err)
		}
	}
	return nil
}

func (b *Backend) hasOldFetcher(pod *corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == fetcherContainer && c.Image != b.FetcherImage })
}

func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
