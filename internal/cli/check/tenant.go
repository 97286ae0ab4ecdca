package check

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/provisioner"
	"nswatcher/provisioner/contract"
)

// tenant checks one namespace.
type tenant struct {
	*cluster
	*corev1.Namespace
	// needed lists the components that should have a RoleBinding in the namespace.
	needed func() ([]fission.Component, error)
}

const labelCheck check = "label"

func (c *cluster) checkTenant(ctx context.Context, name string) []finding {
	namespace, err := c.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return []finding{labelCheck.fail("namespace %s does not exist", name).withFix("kubectl create namespace %s", name)}
	case err != nil:
		return []finding{labelCheck.unknown("the state of namespace "+name, err)}
	case namespace.DeletionTimestamp != nil:
		return []finding{labelCheck.fail("namespace %s is being deleted", name).withSymptom("nothing in it is served")}
	}
	t := tenant{cluster: c, Namespace: namespace}
	if c.developer {
		return t.checkAsDeveloper(ctx)
	}
	t.needed = sync.OnceValues(func() ([]fission.Component, error) { return c.componentsFor(ctx, name) })
	phase := c.phases(*namespace)(name)
	checks := []checkFunc{func(context.Context) []finding { return []finding{t.label(phase)} }}
	switch {
	case c.pre:
		checks = nil
	case phase != lifecycle.Managed:
	case c.installErr != nil:
		checks = append(checks, t.conditions, t.pods)
	default:
		checks = append(checks, t.conditions, t.objects, t.effectivePermissions, t.shards, t.pods, t.httpTriggers, t.otherTriggers)
	}
	return runAll(ctx, append(checks, t.functions, t.annotations, t.podSecurity, t.network)...)
}

// componentsFor uses the same rule as the executor's sidecar: with shards, a component gets a RoleBinding only in namespaces that use it.
func (c *cluster) componentsFor(ctx context.Context, namespace string) ([]fission.Component, error) {
	if c.serving() != fission.BySidecars {
		return c.installed(), nil
	}
	var needs []fission.Need
	var failure error
	for _, kind := range fission.AllNeeds {
		found, err := kind.List(ctx, c.config, namespace)
		needs, failure = append(needs, found...), cmp.Or(failure, err)
	}
	return slices.DeleteFunc(c.installed(), func(component fission.Component) bool { return !fission.IsNeeded(needs, component) }), failure
}

// phases works out each namespace's phase as the sidecars do.
func (c *cluster) phases(namespaces ...corev1.Namespace) func(name string) lifecycle.Phase {
	known := lifecycle.NewNamespaces(c.injected.Settings, c.fissionNamespace)
	known.SetStatic(c.executorEnv().StaticNamespaces(), c.executorEnv().WorkloadNamespaces())
	for i := range namespaces {
		known.Observe(nil, &namespaces[i])
	}
	return func(name string) lifecycle.Phase {
		_, phase := known.Get(name)
		return phase
	}
}

func (c *cluster) executorEnv() fission.Getenv {
	if executor, found := c.workload(fission.Executor); found {
		return executor.env
	}
	return func(string) string { return "" }
}

func (t tenant) label(phase lifecycle.Phase) finding {
	selector := t.injected.Settings.Selector
	relabel := "kubectl label --overwrite namespace " + t.Name + " " + strings.ReplaceAll(selector, ",", " ")
	switch {
	case t.installErr != nil && !t.isSelected():
		return labelCheck.unknown("which label nswatcher looks for", t.installErr)
	case phase == lifecycle.Protected:
		return labelCheck.fail("%s is protected, and is refused although it has the label", t.Name).
			withSymptom("its functions are not served").withFix("use another namespace, or take it off protectedNamespaces in nswatcher's Helm values")
	case t.isStatic(t.Name):
		return labelCheck.pass("%s is one of Fission's static namespaces, so Fission serves it without nswatcher", t.Name)
	case t.isSelected():
		return labelCheck.pass("%s has the label %s", t.Name, selector)
	case phase == lifecycle.Managed:
		return labelCheck.warn("%s has lost the label %s, and its offboarding is paused", t.Name, selector).withFix("%s, or confirm the offboarding as its conditions describe", relabel)
	}
	var has []string
	for key := range t.injected.Settings.Labels() {
		if value, found := t.Labels[key]; found {
			has = append(has, key+"="+value)
		}
	}
	slices.Sort(has)
	instead := ""
	if len(has) > 0 {
		instead = "; it has " + strings.Join(has, ",")
	}
	return labelCheck.fail("%s lacks the label %s%s", t.Name, selector, instead).withSymptom("its triggers answer HTTP 404").withFix("%s", relabel)
}

func (t tenant) isSelected() bool {
	return t.injected.Settings.Labels().AsSelector().Matches(labels.Set(t.Labels))
}

func (t tenant) conditions(context.Context) []finding {
	const id check = "conditions"
	if condition.IsHandedOver(t.Namespace) {
		return []finding{id.pass("the label is gone, and Fission itself serves %s", t.Name)}
	}
	var findings []finding
	for _, c := range t.Status.Conditions {
		if condition.IsOurs(c) && c.Type != condition.Ready && c.Status != corev1.ConditionTrue {
			findings = append(findings, id.fail("%s is %s, %s: %s", c.Type, c.Status, c.Reason, c.Message))
		}
	}
	switch ready := condition.Find(t.Namespace, condition.Ready); {
	case ready.Status == corev1.ConditionTrue:
		return append(findings, id.pass("%s is True", condition.Ready))
	case ready.Type == "":
		return append(findings, id.fail("the router's sidecar has not written %s", condition.Ready).withSymptom("triggers answer HTTP 404").withFix("fix the other failures in this report"))
	default:
		return orPass(findings, id.fail("%s is %s, %s: %s", ready.Type, ready.Status, ready.Reason, ready.Message))
	}
}

const fixBySidecar = "the executor's sidecar repairs this once the other failures in this report are fixed"

func (t tenant) objects(ctx context.Context) []finding {
	const id check = "objects"
	const symptom = "function pods are not created or lack permissions, or a component cannot work here"
	inspector := provisioner.New(t.client, provisioner.Options{FissionNamespace: t.fissionNamespace, Accounts: t.injected.Settings.Accounts})
	needed, err := t.needed()
	var findings []finding
	if err != nil {
		findings = append(findings, id.unknown("which components are needed in "+t.Name, err))
	}
	inspections := inspector.Inspect(ctx, t.Name, needed)
	for _, found := range inspections {
		switch {
		case found.Err != nil:
			findings = append(findings, id.unknown("the state of "+found.Object, found.Err))
		case found.ObjectState == provisioner.Absent:
			findings = append(findings, id.fail("%s is missing", found.Object).withSymptom(symptom).withFix(fixBySidecar))
		case found.ObjectState == provisioner.Drifted:
			findings = append(findings, id.fail("%s has been changed", found.Object).withSymptom(symptom).withFix(fixBySidecar))
		case found.ObjectState == provisioner.Conflicting:
			findings = append(findings, id.fail("%s is someone else's, and does not grant what Fission needs", found.Object).withSymptom(symptom).
				withFix("kubectl -n %s delete %s", t.Name, found.Object))
		}
	}
	return orPass(findings, id.pass("all %d ServiceAccounts, Roles and RoleBindings are in place", len(inspections)))
}

func (t tenant) effectivePermissions(ctx context.Context) []finding {
	const id check = "rights-in-force"
	type holder struct {
		account     contract.Account
		permissions []contract.Permission
	}
	var holders []holder
	needed, _ := t.needed() // The objects check reports this error.
	for _, a := range t.audits() {
		if a.component != fission.Executor && !slices.Contains(needed, a.component) {
			continue
		}
		// Skip permissions that are missing from the chart's role. They are already reported once for all namespaces.
		permissions := slices.DeleteFunc(slices.Clone(a.permissions), func(permission contract.Permission) bool {
			return permission.Scope != contract.Tenant || slices.ContainsFunc(a.missing, func(m contract.Missing) bool { return m.Action() == permission.Action() })
		})
		holders = append(holders, holder{a.account, permissions})
	}
	for _, d := range contract.Delegates {
		holders = append(holders, holder{contract.Account{Namespace: t.Name, Name: d.Account}, d.Rules.Permissions()})
	}

	var findings []finding
	for _, h := range holders {
		denied, err := t.denied(ctx, h.account, h.permissions, t.Name)
		switch {
		case err != nil:
			return append(findings, id.unknown("which permissions are effective in "+t.Name, err))
		case len(denied) > 1 && len(denied) == len(h.permissions):
			findings = append(findings, id.lacks(contract.Missing{Account: h.account, Permission: denied[0]}, t.Name).withFix(fixBySidecar))
			findings[len(findings)-1].Message += ", nor anything else that its RoleBinding should allow"
		default:
			for _, permission := range denied {
				findings = append(findings, id.lacks(contract.Missing{Account: h.account, Permission: permission}, t.Name).withFix(fixBySidecar))
			}
		}
	}
	return orPass(findings, id.pass("the permissions of the components, the fetcher and the builder are effective"))
}

func (c *cluster) isStatic(namespace string) bool {
	return slices.Contains(c.executorEnv().StaticNamespaces(), namespace)
}
