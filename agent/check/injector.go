package check

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/names"
	"nswatcher/provisioner"
)

const (
	staleReady = "FissionReady stays True when a sidecar stops, and a sidecar's missing rights reach no condition"
	noRolls    = "Fission's pods are not rolled when nswatcher is installed or upgraded"
	noCert     = "the webhook's certificate is not made or renewed, so Fission's pods cannot be created"
)

// These follow the chart's injector-rbac.yaml, but for the permissions to roll pods and to release a volume, which a value may withhold.
var (
	injectorGrants = provisioner.Grants{
		{Scope: provisioner.Cluster, Verbs: "list watch", Resources: "namespaces", Symptom: staleReady},
		{Scope: provisioner.Cluster, Verbs: "patch", Resources: "namespaces/status", Symptom: staleReady},
		{Scope: provisioner.Cluster, Verbs: "create patch", Resources: "events", Symptom: "its Events are lost"},
		{Scope: provisioner.Cluster, Verbs: "list watch", Symptom: "an object that nothing will serve gets no Warning",
			Resources: "timetriggers.fission.io kuberneteswatchtriggers.fission.io messagequeuetriggers.fission.io canaryconfigs.fission.io environments.fission.io"},
		{Scope: provisioner.Home, Verbs: "list watch", Resources: "deployments.apps daemonsets.apps", Symptom: noRolls},
		{Scope: provisioner.Home, Verbs: "list watch", Resources: "pods", Symptom: noRolls},
		{Scope: provisioner.Home, Verbs: "list watch patch", Resources: "configmaps", Names: []string{names.Product}, Symptom: "a new injector pod never becomes ready"},
		{Scope: provisioner.Home, Verbs: "create list watch", Resources: "leases.coordination.k8s.io", Symptom: staleReady},
		{Scope: provisioner.Home, Verbs: "get update", Resources: "leases.coordination.k8s.io", Names: []string{injectorName}, Symptom: staleReady},
	}
	webhookGrants = provisioner.Grants{
		{Scope: provisioner.Cluster, Verbs: "get list watch update", Resources: "mutatingwebhookconfigurations.admissionregistration.k8s.io",
			Names: []string{injectorName}, Symptom: noCert},
		{Scope: provisioner.Home, Verbs: "create", Resources: "secrets", Symptom: noCert},
		{Scope: provisioner.Home, Verbs: "get list watch update", Resources: "secrets", Names: []string{injectorName + "-tls"}, Symptom: noCert},
	}
)

// injectorRights leaves the cure to Helm, since the injector's roles depend on values that only Helm knows.
func (c *cluster) injectorRights(ctx context.Context) []finding {
	const id check = "injector-rights"
	account, grants := provisioner.Account{Namespace: c.home, Name: injectorName}, injectorGrants
	_, err := c.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, injectorName, metav1.GetOptions{})
	if err == nil {
		grants = slices.Concat(grants, webhookGrants)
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
