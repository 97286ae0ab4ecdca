package fissiontenant

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/provisioner"
)

const (
	// controllerTimeout is how long to wait for Fission's tenant controller, which handles one FissionTenant at a
	// time, before reporting a problem. The worker takes other namespaces meanwhile.
	controllerTimeout = 10 * time.Second
	// retriggerInterval is how often an unresponsive controller is triggered again. The
	// controller does not retry a failed status write.
	retriggerInterval = 15 * time.Second

	controllerFix = "See the log of Deployment tenantcontroller in Fission's namespace."
)

// Ensure provisions RBAC first, because the chart's admission policy lets the executor create a FissionTenant only where
// it has a RoleBinding. During onboarding, the other components are bound while Fission's controller works.
func (b *Backend) Ensure(ctx context.Context, namespace *corev1.Namespace, components []fission.Component) (provisioner.Result, error) {
	first := components
	if b.tenantOf(namespace) == nil {
		first = nil
	}
	var meanwhile errgroup.Group
	hasWorkloads := true
	meanwhile.Go(func() error { hasWorkloads = b.hasWorkloads(ctx, namespace.Name); return nil })
	result, err := b.Provisioner.Ensure(ctx, namespace, first)
	if _ = meanwhile.Wait(); err != nil || result.Terminating {
		return result, err
	}
	var rest provisioner.Result
	if len(first) < len(components) {
		meanwhile.Go(func() (err error) { rest, err = b.Provisioner.Ensure(ctx, namespace, components); return err })
	}
	var created, repaired []string
	err = report.Step(ctx, "ensure tenant", func(ctx context.Context) (err error) {
		if hasWorkloads {
			if err := b.prepareWorkloads(ctx, namespace); err != nil {
				return err
			}
		}
		if created, repaired, err = b.ensureTenant(ctx, namespace); err != nil {
			return err
		}
		return b.setPoolKeyScheme(ctx, namespace.Name)
	}, attribute.String("object", tenantKind+"/"+namespace.Name))
	err = cmp.Or(meanwhile.Wait(), err)
	result.Created, result.Repaired = append(result.Created, rest.Created...), append(result.Repaired, rest.Repaired...)
	result.Created, result.Repaired = append(result.Created, created...), append(result.Repaired, repaired...)
	if len(created) > 0 {
		b.Reporter.Normal(ctx, report.About(namespace), reasons.TenantCreated, "Created "+created[0]+", so Fission serves the namespace itself.")
	}
	if len(repaired) > 0 {
		b.Reporter.Normal(ctx, report.About(namespace), reasons.Repaired, "Had Fission restore "+strings.Join(repaired, ", ")+", found missing or changed.")
	}
	return result, err
}

func (b *Backend) ensureTenant(ctx context.Context, namespace *corev1.Namespace) (created, repaired []string, err error) {
	var t *fissionTenant
	if !b.await(ctx, func() bool { t = b.tenantOf(namespace); return t == nil || !t.isBeingDeleted(namespace) }) {
		return nil, nil, report.Problemf(reasons.TenantNotReady, "%s is being deleted, and a new one will be created when it is gone. %s", t, controllerFix)
	}
	if t == nil {
		if t, err = b.createTenant(ctx, namespace); err != nil {
			return nil, nil, err
		}
		if b.stateOf(namespace.Name).served == namespace.UID {
			repaired = []string{t.String()}
		} else {
			created = []string{t.String()}
		}
		if t, err = b.awaitTenant(ctx, t, (*fissionTenant).isReady); err != nil {
			return created, repaired, err
		}
	}
	if t.isOurs() {
		var restored []string
		if t, restored, err = b.repair(ctx, t); err != nil {
			return created, repaired, err
		}
		repaired = append(repaired, restored...)
	}
	if _, err = b.awaitTenant(ctx, t, func(t *fissionTenant) bool { return b.serves(t, namespace) }); err == nil {
		b.updateState(namespace.Name, func(n *namespaceState) { n.served = namespace.UID })
	}
	return created, repaired, err
}

func (b *Backend) createTenant(ctx context.Context, namespace *corev1.Namespace) (*fissionTenant, error) {
	if clash, found := b.tenants.Get("", namespace.Name); found && clash.Spec.Namespace != namespace.Name {
		return nil, report.Problemf(reasons.TenantConflict,
			"%s is taken by namespace %s. Give that tenant another name, or make one of your own for this namespace.", clash, clash.Spec.Namespace)
	}
	t, err := b.tenantAPI.create(ctx, namespace)
	if err != nil {
		return nil, provisioner.Explain("create "+t.String(), err)
	}
	b.updateState(t.Spec.Namespace, func(n *namespaceState) { *n = namespaceState{served: n.served, triggeredAt: time.Now()} })
	return t, nil
}

// repair makes Fission's controller recreate its missing objects. nswatcher never creates them itself.
func (b *Backend) repair(ctx context.Context, t *fissionTenant) (current *fissionTenant, repaired []string, err error) {
	if !t.isMarked() {
		repaired = []string{t.String()}
	}
	if t.isReady() {
		missing, err := b.deleteChangedBindings(ctx, t)
		if err != nil {
			return nil, nil, err
		}
		repaired = slices.Concat(repaired, missing)
	}
	isSilent := !t.isReady() && t.failure() == nil && time.Since(b.stateOf(t.Spec.Namespace).triggeredAt) > retriggerInterval
	if len(repaired) == 0 && !isSilent {
		return t, nil, nil
	}
	if current, err = b.tenantAPI.triggerReconcile(ctx, t); err != nil {
		return nil, nil, provisioner.Explain("update "+t.String(), err)
	}
	b.updateState(t.Spec.Namespace, func(n *namespaceState) { n.triggeredAt, n.lacksKeys = time.Now(), false })
	return current, repaired, nil
}

// awaitTenant waits for the caches, so that the next reconcile does not see older state than this one.
func (b *Backend) awaitTenant(ctx context.Context, written *fissionTenant, done func(*fissionTenant) bool) (*fissionTenant, error) {
	t := written
	if b.awaitWhileProgressing(ctx, func() bool {
		cached, found := b.tenants.Get("", written.Name)
		if !found || cached.UID != written.UID || cached.Generation < written.Generation {
			return false
		}
		t = cached
		return done(t) || t.failure() != nil
	}) && t.failure() == nil {
		return t, nil
	}
	if failure := t.failure(); failure != nil {
		return nil, report.Problemf(reasons.TenantNotReady, "Fission cannot set up %s: %s. It continues automatically once that is fixed.", t, failure.Message)
	}
	return nil, report.Problemf(reasons.TenantNotReady, "Fission has not set up %s. %s", t, controllerFix)
}

// progress records when Fission's controller last made a FissionTenant ready, and when that one was created.
type progress struct{ at, created time.Time }

// awaitWhileProgressing is await, but it keeps waiting while Fission's controller finishes earlier FissionTenants.
func (b *Backend) awaitWhileProgressing(ctx context.Context, done func() bool) bool {
	joined := time.Now()
	for began := joined; !b.await(ctx, done); began = time.Now() {
		if last := b.progress.Load(); ctx.Err() != nil || last == nil || last.at.Before(began) || last.created.After(joined) {
			return false
		}
	}
	return true
}

// await waits for the caches, for at most controllerTimeout.
func (b *Backend) await(ctx context.Context, done func() bool) bool {
	return b.cacheChanged.AwaitFor(ctx, controllerTimeout, done)
}
