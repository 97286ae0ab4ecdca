package onboarding

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/settings"
	"nswatcher/provisioner"
	"nswatcher/provisioner/fissiontenant"
)

// backend creates and removes what a namespace needs in the cluster. Packages provisioner and fissiontenant document the methods.
type backend interface {
	Mirrors() []mirror.Source
	InPlace(namespace *corev1.Namespace, components []fission.Component) bool
	Ensure(ctx context.Context, namespace *corev1.Namespace, components []fission.Component) (provisioner.Result, error)
	HasOurObjects(namespace string) bool
	HasOwnObjects(namespace *corev1.Namespace) bool
	HasBound(namespace string, c fission.Component) bool
	AccountCreated(namespace, account string) time.Time
	NeedsClaim(namespace *corev1.Namespace) bool
	Claim(ctx context.Context, namespace *corev1.Namespace) error
	Forget(namespace string)

	// KeepsWorkloads predicts the result of Withdraw.
	KeepsWorkloads(namespace *corev1.Namespace) bool
	// Withdraw makes Fission stop serving the namespace before its workloads are deleted.
	// keepWorkloads is true if something other than nswatcher still serves it.
	Withdraw(ctx context.Context, namespace *corev1.Namespace) (keepWorkloads bool, err error)
	Remove(ctx context.Context, namespace *corev1.Namespace, keepAccounts bool) error
	FinishDeletion(ctx context.Context, namespace string) error
}

func newBackend(d Dependencies) (backend, error) {
	rbac := provisioner.New(d.Client, provisioner.Options{
		FissionNamespace: d.FissionNamespace, Accounts: d.Live.Get().Accounts, Reporter: d.Reporter, Changed: d.Queue.Add,
	})
	d.Live.Follow(func(now settings.Settings) { rbac.SetAccounts(now.Accounts) })
	if d.Serving != fission.ByTenants {
		return rbacBackend{Provisioner: rbac, fissionKeepsWorkloads: d.Serving == fission.ProvisionOnly}, nil
	}
	tenants, err := fissiontenant.New(rbac, fissiontenant.Options{
		Config: d.Config, Client: d.Client, Reporter: d.Reporter, FissionNamespace: d.FissionNamespace, FetcherImage: d.Env("FETCHER_IMAGE"),
		IsStatic: d.Namespaces.BelongsToFission, IsLeader: d.Lease.IsLeader, Changed: d.Queue.Add,
	})
	if err != nil {
		return nil, err
	}
	d.Tasks.Go(tenants.Monitor)
	return tenants, nil
}

// rbacBackend is for a Fission that has no FissionTenants.
type rbacBackend struct {
	*provisioner.Provisioner
	fissionKeepsWorkloads bool
}

func (b rbacBackend) KeepsWorkloads(*corev1.Namespace) bool { return b.fissionKeepsWorkloads }

func (b rbacBackend) Withdraw(context.Context, *corev1.Namespace) (bool, error) {
	return b.fissionKeepsWorkloads, nil
}

func (rbacBackend) FinishDeletion(context.Context, string) error { return nil }
