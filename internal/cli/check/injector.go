package check

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/names"
	"nswatcher/provisioner/contract"
)

// injectorPermissions recommends a Helm upgrade instead of --fix, because the injector's roles depend on Helm values.
func (c *cluster) injectorPermissions(ctx context.Context) []finding {
	const id check = "injector-rights"
	account, rules := contract.Account{Namespace: c.fissionNamespace, Name: names.Injector}, contract.OfInjector(contract.InjectorCore)
	_, err := c.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, names.Injector, metav1.GetOptions{})
	if err == nil {
		rules = slices.Concat(rules, contract.OfInjector(contract.InjectorWebhook))
	} else if !apierrors.IsNotFound(err) {
		return []finding{id.unknown("the permissions of "+account.String(), err)}
	}

	var findings []finding
	for _, scope := range []contract.Scope{contract.Cluster, contract.FissionNamespace} {
		denied, err := c.denied(ctx, account, rules.In(scope).Permissions(), c.namespaceOf(scope))
		if err != nil {
			return append(findings, id.unknown("the permissions of "+account.String(), err))
		}
		for _, permission := range denied {
			findings = append(findings, id.lacks(contract.Missing{Account: account, Permission: permission}, "").withFix(fixByHelm))
		}
	}
	return orPass(findings, id.pass("%s has all %d of its permissions", account, len(rules.Permissions())))
}
