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

	"nswatcher/agent/inject"
	"nswatcher/internal/fission"
	"nswatcher/internal/names"
)

const (
	retriedAnnotation = names.AnnotationPrefix + "retried-at"
	// retryWindow covers the time until a new replica is ready, and the API server reaches it.
	retryWindow   = time.Minute
	retryInterval = 2 * time.Second
)

// retryRefusedPods ends the backoff of Fission's controllers after the webhook has been away. They double their delay
// at each refusal, so an outage of ten seconds can keep a pod away for minutes.
func (i *injector) retryRefusedPods(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, retryWindow)
	defer cancel()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := touchShortWorkloads(ctx, i.client, i.namespace); err != nil && ctx.Err() == nil {
			slog.Warn("cannot have Fission's controllers retry their pods", "error", err)
		}
	}, retryInterval)
}

// touchShortWorkloads annotates each workload that lacks a pod, which replaces none. Its controller then tries at once.
func touchShortWorkloads(ctx context.Context, client kubernetes.Interface, namespace string) error {
	fissions := metav1.ListOptions{LabelSelector: fission.SvcLabel}
	deployments, err := client.AppsV1().Deployments(namespace).List(ctx, fissions)
	if err != nil {
		return err
	}
	daemonSets, err := client.AppsV1().DaemonSets(namespace).List(ctx, fissions)
	if err != nil {
		return err
	}

	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, retriedAnnotation, time.Now().UTC().Format(time.RFC3339))
	options := metav1.PatchOptions{FieldManager: names.Product}
	var faults []error
	for _, d := range deployments.Items {
		refused := slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == appsv1.DeploymentReplicaFailure })
		if _, host := inject.HostOf(inject.PodOf(&d.Spec.Template)); host != nil && refused {
			_, err := client.AppsV1().Deployments(namespace).Patch(ctx, d.Name, types.MergePatchType, patch, options)
			faults = append(faults, err)
		}
	}
	for _, d := range daemonSets.Items {
		if _, host := inject.HostOf(inject.PodOf(&d.Spec.Template)); host != nil && d.Status.CurrentNumberScheduled < d.Status.DesiredNumberScheduled {
			_, err := client.AppsV1().DaemonSets(namespace).Patch(ctx, d.Name, types.MergePatchType, patch, options)
			faults = append(faults, err)
		}
	}
	return errors.Join(faults...)
}
