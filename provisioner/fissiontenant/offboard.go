package fissiontenant

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/provisioner"
)

const (
	// functionFinalizer is removed by the executor, but only while it serves the namespace and has permissions there.
	functionFinalizer = "fission.io/function-cleanup"
)

type function = fission.Object[struct{}]

var functions = fission.Kind[struct{}]{Name: fission.Functions.Name, Resource: fission.Functions.Resource}

// Withdraw deletes our FissionTenant, so that Fission stops creating workloads. If Fission has another
// reason to serve the namespace, the FissionTenant and the workloads stay.
func (b *Backend) Withdraw(ctx context.Context, namespace *corev1.Namespace) (keepWorkloads bool, err error) {
	if b.isWantedByOthers(namespace) {
		return true, b.handOver(ctx, namespace)
	}
	if err := b.removeTenant(ctx, namespace); err != nil {
		return false, err
	}
	return false, b.parkPools(ctx, namespace.Name)
}

func (b *Backend) removeTenant(ctx context.Context, namespace *corev1.Namespace) error {
	t := b.ourTenant(namespace.Name)
	if t == nil {
		return nil
	}
	return report.Step(ctx, "remove tenant", func(ctx context.Context) error {
		if t.DeletionTimestamp == nil {
			if err := b.tenantAPI.remove(ctx, t); ignoreGone(err) != nil {
				return provisioner.Explain("delete "+t.String(), err)
			}
			b.forget(namespace.Name)
			b.Reporter.Normal(ctx, report.About(namespace), reasons.TenantRemoved, "Deleted "+t.String()+".")
		}
		if !b.await(ctx, func() bool { return b.ourTenant(namespace.Name) == nil }) {
			return report.Problemf(reasons.TenantNotReady, "Fission has not finished deleting %s. %s", t, controllerFix)
		}
		return nil
	})
}

// Remove keeps the ServiceAccounts and the Functions' finalizers if Fission continues to serve the namespace.
func (b *Backend) Remove(ctx context.Context, namespace *corev1.Namespace, keepAccounts bool) error {
	staysServed := keepAccounts || b.isWantedByOthers(namespace)
	release := b.releaseFunctions
	if staysServed {
		release = b.handOver
	}
	if err := release(ctx, namespace); err != nil {
		return err
	}
	b.updateState(namespace.Name, func(n *namespaceState) { *n = namespaceState{offboarded: !staysServed} })
	return b.Provisioner.Remove(ctx, namespace, staysServed)
}

// KeepsWorkloads predicts the result of Withdraw, for the Event that announces an offboarding.
func (b *Backend) KeepsWorkloads(namespace *corev1.Namespace) bool {
	return b.isWantedByOthers(namespace)
}

func (b *Backend) isWantedByOthers(namespace *corev1.Namespace) bool {
	return b.IsStatic(namespace.Name) || namespace.Labels[fission.EnabledLabel] == "true" || b.foreignTenant(namespace) != nil
}

// handOver removes our label and annotation from the FissionTenant. Deleting it would also delete the
// namespace's RoleBindings and keys, even if a second FissionTenant needs them.
func (b *Backend) handOver(ctx context.Context, namespace *corev1.Namespace) error {
	t := b.ourTenant(namespace.Name)
	if t == nil {
		return nil
	}
	if err := b.tenantAPI.disown(ctx, t); err != nil {
		return provisioner.Explain("update "+t.String(), err)
	}
	b.Reporter.Normal(ctx, report.About(namespace), reasons.TenantHandedOver, "Left "+t.String()+" to Fission, which has its own reason to serve the namespace.")
	b.await(ctx, func() bool { return b.ourTenant(namespace.Name) == nil })
	return nil
}

func (b *Backend) releaseFunctions(ctx context.Context, namespace *corev1.Namespace) error {
	held := slices.DeleteFunc(b.functions.In(namespace.Name), func(f *function) bool { return !slices.Contains(f.Finalizers, functionFinalizer) })
	if len(held) == 0 {
		return nil
	}
	if err := report.Step(ctx, "release functions", func(ctx context.Context) error { return b.release(ctx, held) }); err != nil {
		return err
	}
	b.Reporter.Normal(ctx, report.About(namespace), reasons.FunctionsReleased,
		fmt.Sprintf("Took the finalizer %s off the Functions, since no executor is left to do so.", functionFinalizer))
	return nil
}

// FinishDeletion removes the finalizers from the Functions of a terminating namespace. The executor's
// RoleBindings are deleted with the namespace, so it could never remove them itself.
func (b *Backend) FinishDeletion(ctx context.Context, namespace string) error {
	if len(b.functions.In(namespace)) == 0 {
		b.forget(namespace)
	}
	if !b.IsLeader() || (b.ourTenant(namespace) == nil && !b.stateOf(namespace).offboarded) {
		return nil
	}
	return b.release(ctx, slices.DeleteFunc(b.functions.In(namespace), func(f *function) bool { return f.DeletionTimestamp == nil }))
}

func (b *Backend) release(ctx context.Context, held []*function) error {
	var errs []error
	for _, f := range held {
		at := slices.Index(f.Finalizers, functionFinalizer)
		if at < 0 {
			continue
		}
		// The test operation keeps a stale cache from removing another controller's finalizer.
		patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/finalizers/%[1]d","value":%q},{"op":"remove","path":"/metadata/finalizers/%[1]d"}]`, at, functionFinalizer)
		err := b.functionAPI.Patch(types.JSONPatchType).Namespace(f.Namespace).Resource(functions.Resource).Name(f.Name).Body(patch).Do(ctx).Error()
		errs = append(errs, provisioner.Explain("take the finalizer off Function/"+f.Name, ignoreGone(err)))
	}
	return cmp.Or(errs...)
}
