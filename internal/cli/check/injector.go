package check

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/provisioner"
)

// injectorPermissions recommends a Helm upgrade instead of --fix, because the injector's roles depend on Helm values.
func (c *cluster) injectorPermissions(ctx context.Context) []finding {
	const id check = "injector-rights"
	account, grants := provisioner.Account{Namespace: c.fissionNamespace, Name: injectorName}, provisioner.InjectorContract(provisioner.InjectorCore)
	_, err := c.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, injectorName, metav1.GetOptions{})
	if err == nil {
		grants = slices.Concat(grants, provisioner.InjectorContract(provisioner.InjectorWebhook))
	} else if !apierrors.IsNotFound(err) {
		return []finding{id.unknown("the permissions of "+account.String(), err)}
	}

	var findings []finding
	for _, scope := range []provisioner.Scope{provisioner.Cluster, provisioner.Home} {
		denied, err := c.denied(ctx, account, grants.In(scope).Rights(), c.namespaceOf(scope))
		if err != nil {
			return append(findings, id.unknown("the permissions of "+account.String(), err))
		}
		for _, permission := range denied {
			findings = append(findings, id.lacks(provisioner.Missing{Account: account, Right: permission}, "").withFix(fixByHelm))
		}
	}
	return orPass(findings, id.pass("%s has all %d of its permissions", account, len(grants.Rights())))
}
