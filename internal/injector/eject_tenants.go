package injector

import (
	"context"
	"fmt"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// archiveGuard names the chart's admission policy that refuses a storage pod with Fission's pruner on, and its binding.
const archiveGuard = names.Product + "-archive-guard"

// prepareForStock protects managed namespaces from a Fission without sidecars. It deletes the KEDA connectors that would
// post to a 404. It removes the archive guard, unless Fission's pruner would delete archives that are in use.
func (i *injector) prepareForStock(ctx context.Context) (keepPrunerOff bool, _ error) {
	namespaces, err := i.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	workloads, err := listWorkloads(ctx, i.client, i.namespace)
	if err != nil {
		return false, err
	}
	var static []string
	storage := slices.IndexFunc(workloads, func(w *workload) bool { return w.component == fission.Storage })
	if storage >= 0 {
		static = fission.ContainerEnv(workloads[storage].container()).StaticNamespaces()
	}
	for _, namespace := range namespaces.Items {
		switch {
		case condition.Find(&namespace, condition.Provisioned).Type == "" || slices.Contains(static, namespace.Name):
		case condition.RecordOf(&namespace).ServedByFission:
			keepPrunerOff = true // Fission goes on serving it, so it may upload archives later.
		default:
			if _, err := fission.DeleteConnectors(ctx, i.metadata, namespace.Name); err != nil {
				return false, err
			}
		}
	}
	packages, err := fission.PackageArchives.List(ctx, i.connection, metav1.NamespaceAll)
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("listing Packages: %w", err)
	}
	keepPrunerOff = keepPrunerOff || slices.ContainsFunc(packages, func(p *fission.Object[fission.ArchiveURLs]) bool {
		return !slices.Contains(static, p.Namespace) && len(p.Spec.Names()) > 0
	})
	// The guard applies to new pods, and such a pod has none of the archives that the last one held.
	if keepPrunerOff && (storage < 0 || !workloads[storage].holdsArchives()) {
		return true, nil
	}
	return false, i.removeArchiveGuard(ctx)
}

// resumeWorkloads ends what is left of suspensions on Fission 1.27, which goes on serving those namespaces.
func (i *injector) resumeWorkloads(ctx context.Context) error {
	suspended, err := i.client.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: fission.SuspendedReplicasLabel})
	if err != nil {
		return err
	}
	for _, d := range suspended.Items {
		scale := &autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{Name: d.Name}, Spec: autoscalingv1.ScaleSpec{Replicas: fission.ResumedReplicas(&d)}}
		if _, err := i.client.AppsV1().Deployments(d.Namespace).UpdateScale(ctx, d.Name, scale, metav1.UpdateOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func (i *injector) removeArchiveGuard(ctx context.Context) error {
	admission := i.client.AdmissionregistrationV1()
	for _, remove := range []func(context.Context, string, metav1.DeleteOptions) error{
		admission.ValidatingAdmissionPolicyBindings().Delete, admission.ValidatingAdmissionPolicies().Delete,
	} {
		if err := remove(ctx, archiveGuard, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("removing the archive guard: %w", err)
		}
	}
	return nil
}
