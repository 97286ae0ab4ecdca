package injector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

const (
	retriedAnnotation = names.AnnotationPrefix + "retried-at"
	// retryWindow covers the time until a new replica is ready, and the API server reaches it.
	retryWindow   = time.Minute
	retryInterval = 2 * time.Second
)

// retryRefusedPods makes the controllers of Fission's workloads retry after a webhook outage. They double their
// backoff at each refusal, so an outage of ten seconds can delay a pod for minutes.
func (i *injector) retryRefusedPods(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, retryWindow)
	defer cancel()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := touchWorkloadsMissingPods(ctx, i.client, i.namespace); err != nil && ctx.Err() == nil {
			slog.Warn("cannot trigger a retry for Fission workloads that are missing pods", "error", err)
		}
	}, retryInterval)
}

// touchWorkloadsMissingPods annotates each workload that lacks a pod, so that its controller retries at once. No pod is replaced.
func touchWorkloadsMissingPods(ctx context.Context, client kubernetes.Interface, namespace string) error {
	listOptions := metav1.ListOptions{LabelSelector: fission.SvcLabel}
	deployments, err := client.AppsV1().Deployments(namespace).List(ctx, listOptions)
	if err != nil {
		return err
	}
	daemonSets, err := client.AppsV1().DaemonSets(namespace).List(ctx, listOptions)
	if err != nil {
		return err
	}

	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, retriedAnnotation, time.Now().UTC().Format(time.RFC3339))
	options := metav1.PatchOptions{FieldManager: names.Product}
	var errs []error
	for _, d := range deployments.Items {
		refused := slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == appsv1.DeploymentReplicaFailure })
		if _, container := injection.FissionContainerOf(injection.PodOf(&d.Spec.Template)); container != nil && refused {
			_, err := client.AppsV1().Deployments(namespace).Patch(ctx, d.Name, types.MergePatchType, patch, options)
			errs = append(errs, err)
		}
	}
	for _, d := range daemonSets.Items {
		if _, container := injection.FissionContainerOf(injection.PodOf(&d.Spec.Template)); container != nil && d.Status.CurrentNumberScheduled < d.Status.DesiredNumberScheduled {
			_, err := client.AppsV1().DaemonSets(namespace).Patch(ctx, d.Name, types.MergePatchType, patch, options)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
