package tenancy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/fission"
	"nswatcher/internal/report"
)

const (
	// enabledLabel is Fission's own way to ask for a tenant.
	enabledLabel = "fission.io/enabled"
	// functionFinalizer is removed by the executor, but only while it serves the namespace and has rights there.
	functionFinalizer = "fission.io/function-cleanup"
)

type function = fission.Object[struct{}]

var functions = fission.Kind[struct{}]{Name: fission.Functions.Name, Resource: fission.Functions.Resource}

// Withdraw deletes our tenant, so that Fission stops making workloads, unless someone else wants the
// namespace served. Then the workloads stay.
func (b *backend) Withdraw(ctx context.Context, namespace *corev1.Namespace) (keepWorkloads bool, err error) {
	if b.isWantedByOthers(namespace) {
		return true, b.handOver(ctx, namespace)
	}
	if err := b.removeTenant(ctx, namespace); err != nil {
		return false, err
	}
	return false, b.parkPools(ctx, namespace.Name)
}

func (b *backend) removeTenant(ctx context.Context, namespace *corev1.Namespace) error {
	t := b.ourTenant(namespace.Name)
	if t == nil {
		return nil
	}
	return report.Step(ctx, "remove tenant", func(ctx context.Context) error {
		if t.DeletionTimestamp == nil {
			if err := b.tenantAPI.remove(ctx, t); ignoreGone(err) != nil {
				return explain("delete "+t.String(), err)
			}
			b.forget(namespace.Name)
			b.reporter.Normal(ctx, report.About(namespace), ReasonTenantRemoved, "Deleted "+t.String()+".")
		}
		if !await(ctx, func() bool { return b.ourTenant(namespace.Name) == nil }) {
			return report.Problemf(ReasonTenantNotReady, "Fission has not let go of %s. %s", t, controllerCure)
		}
		return nil
	})
}

// Remove leaves the accounts, and the Functions' finalizers, wherever Fission goes on serving.
func (b *backend) Remove(ctx context.Context, namespace *corev1.Namespace, keepAccounts bool) error {
	staysServed := keepAccounts || b.isWantedByOthers(namespace)
	release := b.releaseFunctions
	if staysServed {
		release = b.handOver
	}
	if err := release(ctx, namespace); err != nil {
		return err
	}
	b.amend(namespace.Name, func(n *note) { *n = note{offboarded: !staysServed} })
	return b.Backend.Remove(ctx, namespace, staysServed)
}

// KeepsWorkloads says ahead of time what Withdraw will, for the Event that announces an offboarding.
func (b *backend) KeepsWorkloads(namespace *corev1.Namespace) bool {
	return b.isWantedByOthers(namespace)
}

func (b *backend) isWantedByOthers(namespace *corev1.Namespace) bool {
	return b.isStatic(namespace.Name) || namespace.Labels[enabledLabel] == "true" || b.othersTenant(namespace) != nil
}

// handOver disowns our tenant. Deleting it would take the namespace's bindings and keys with it,
// even from under a second tenant.
func (b *backend) handOver(ctx context.Context, namespace *corev1.Namespace) error {
	t := b.ourTenant(namespace.Name)
	if t == nil {
		return nil
	}
	if err := b.tenantAPI.disown(ctx, t); err != nil {
		return explain("update "+t.String(), err)
	}
	b.reporter.Normal(ctx, report.About(namespace), ReasonTenantHandedOver, "Left "+t.String()+" to Fission, which has its own reason to serve the namespace.")
	await(ctx, func() bool { return b.ourTenant(namespace.Name) == nil })
	return nil
}

func (b *backend) releaseFunctions(ctx context.Context, namespace *corev1.Namespace) error {
	held := slices.DeleteFunc(b.functions.In(namespace.Name), func(f *function) bool { return !slices.Contains(f.Finalizers, functionFinalizer) })
	if len(held) == 0 {
		return nil
	}
	if err := report.Step(ctx, "release functions", func(ctx context.Context) error { return b.release(ctx, held) }); err != nil {
		return err
	}
	b.reporter.Normal(ctx, report.About(namespace), ReasonFunctionsReleased,
		fmt.Sprintf("Took the finalizer %s off the Functions, since no executor is left to do so.", functionFinalizer))
	return nil
}

// unblockDeletion releases the Functions of a terminating namespace. The executor's rights there go with
// the namespace, so its own cleanup would be refused for ever.
func (b *backend) unblockDeletion(ctx context.Context, namespace string) error {
	if b.ourTenant(namespace) == nil && !b.noteOf(namespace).offboarded {
		return nil
	}
	return b.release(ctx, slices.DeleteFunc(b.functions.In(namespace), func(f *function) bool { return f.DeletionTimestamp == nil }))
}

func (b *backend) release(ctx context.Context, held []*function) error {
	var errs []error
	for _, f := range held {
		at := slices.Index(f.Finalizers, functionFinalizer)
		if at < 0 {
			continue
		}
		// The test keeps a stale cache from removing another's finalizer.
		patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/finalizers/%[1]d","value":%q},{"op":"remove","path":"/metadata/finalizers/%[1]d"}]`, at, functionFinalizer)
		err := b.functionAPI.Patch(types.JSONPatchType).Namespace(f.Namespace).Resource(functions.Resource).Name(f.Name).Body(patch).Do(ctx).Error()
		errs = append(errs, explain("take the finalizer off Function/"+f.Name, ignoreGone(err)))
	}
	return cmp.Or(errs...)
}
