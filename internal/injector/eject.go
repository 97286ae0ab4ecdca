package injector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/routerbridge/routes"
)

// eject finishes an uninstall. In managed namespaces it only removes KEDA's connectors and our conditions, and ends suspensions.
func (i *injector) eject(ctx context.Context) error {
	// `helm template | kubectl apply` runs this hook at install time too.
	_, err := i.client.CoreV1().ConfigMaps(i.namespace).Get(ctx, names.Product, metav1.GetOptions{})
	if err == nil {
		slog.Info("nswatcher is installed, so there is nothing to undo")
		return nil
	}
	if !apierrors.IsNotFound(err) {
		return err
	}
	var keepPrunerOff bool
	if err := retryUntilTimeout(ctx, func() (err error) {
		keepPrunerOff, err = i.prepareForStock(ctx)
		return err
	}); err != nil {
		return err
	}
	stamp := "uninstall/" + time.Now().UTC().Format(time.RFC3339)
	if err := retryUntilTimeout(ctx, func() error { return i.restoreStock(ctx, stamp, keepPrunerOff) }); err != nil {
		return err
	}
	return retryUntilTimeout(ctx, func() error {
		return errors.Join(i.removeConditions(ctx), i.resumeWorkloads(ctx), i.removeLeftovers(ctx))
	})
}

// restoreStock rolls Fission's workloads, and returns an error until every pod with the sidecar or Fission's pruner is terminating.
// The sidecars' permissions were deleted with the release, so they can no longer write.
func (i *injector) restoreStock(ctx context.Context, stamp string, keepPrunerOff bool) error {
	workloads, err := listWorkloads(ctx, i.client, i.namespace)
	if err != nil {
		return err
	}
	var errs []error
	for _, w := range workloads {
		if injection.SidecarOf(injection.PodOf(&w.Spec.Template)) != nil {
			slog.Warn("the sidecar is in the workload's own manifest: upgrade Fission without nswatcher inject", "workload", w.String())
			continue
		}
		if w.holdsArchives() {
			slog.Warn("the pod is left as it is, because replacing it would delete every archive", "workload", w.String())
			continue
		}
		outdated := slices.ContainsFunc(w.pods, func(pod *corev1.Pod) bool {
			return pod.DeletionTimestamp == nil && injection.SidecarOf(pod) != nil || keepPrunerOff && injection.RunsFissionPruner(pod)
		})
		switch {
		case w.Spec.Template.Annotations[rolledAnnotation] == stamp:
			stopped, err := w.releaseVolume(ctx, i.client)
			if stopped != "" {
				slog.Info("stopping a pod, because its replacement cannot start while it holds the volume", "pod", stopped)
			}
			errs = append(errs, err)
		case keepPrunerOff && (outdated || w.prunerUnpinned()):
			errs = append(errs, w.roll(ctx, i.client, stamp, pinPruner))
		case outdated:
			errs = append(errs, w.roll(ctx, i.client, stamp, unpinPruner))
		}
		if outdated {
			errs = append(errs, fmt.Errorf("%s still has a pod with the sidecar, or with Fission's pruner on", w))
		}
	}
	return errors.Join(errs...)
}

// removeConditions removes our conditions, so that a namespace that is no longer served does not look ready.
func (i *injector) removeConditions(ctx context.Context) error {
	namespaces, err := i.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var errs []error
	for _, namespace := range namespaces.Items {
		count := len(namespace.Status.Conditions)
		namespace.Status.Conditions = slices.DeleteFunc(namespace.Status.Conditions, condition.IsOurs)
		if len(namespace.Status.Conditions) < count {
			_, err := i.client.CoreV1().Namespaces().UpdateStatus(ctx, &namespace, metav1.UpdateOptions{FieldManager: names.Product})
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// removeLeftovers deletes what Helm does not: the helm test pod, the claims to routes, and the Leases.
func (i *injector) removeLeftovers(ctx context.Context) error {
	if err := i.client.CoreV1().Pods(i.namespace).Delete(ctx, names.Product+"-test", metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err := i.client.CoreV1().ConfigMaps(i.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: routes.ClaimsLabel}); err != nil {
		return err
	}
	leases := []string{names.Injector}
	for _, component := range fission.Components {
		leases = append(leases, heartbeat.LeaseName(component))
	}
	for _, lease := range leases {
		if err := i.client.CoordinationV1().Leases(i.namespace).Delete(ctx, lease, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
