package check

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/provisioner"
)

// injectorRights leaves the cure to Helm, since the injector's roles depend on values that only Helm knows.
func (c *cluster) injectorRights(ctx context.Context) []finding {
	const id check = "injector-rights"
	account, grants := provisioner.Account{Namespace: c.home, Name: injectorName}, provisioner.InjectorContract(provisioner.InjectorCore)
	_, err := c.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, injectorName, metav1.GetOptions{})
	if err == nil {
		grants = slices.Concat(grants, provisioner.InjectorContract(provisioner.InjectorWebhook))
	} else if !apierrors.IsNotFound(err) {
		return []finding{id.unknown("the rights of "+account.String(), err)}
	}

	var findings []finding
	for _, scope := range []provisioner.Scope{provisioner.Cluster, provisioner.Home} {
		denied, err := c.denied(ctx, account, grants.In(scope).Rights(), c.namespaceOf(scope))
		if err != nil {
			return append(findings, id.unknown("the rights of "+account.String(), err))
		}
		for _, right := range denied {
			findings = append(findings, id.lacks(provisioner.Missing{Account: account, Right: right}, "").curedBy(helmRestores))
		}
	}
	return orElse(findings, id.pass("%s holds all %d of its rights", account, len(grants.Rights())))
}
