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

	"nswatcher/agent/sidecar"
	"nswatcher/agent/worker/demand"
	"nswatcher/internal/condition"
	"nswatcher/internal/fission"
	"nswatcher/provisioner"
)

// tenant checks one namespace.
type tenant struct {
	*cluster
	*corev1.Namespace
	// needed lists the components that should be bound.
	needed func() ([]fission.Component, error)
}

const labelCheck check = "label"

func (c *cluster) checkTenant(ctx context.Context, name string) []finding {
	namespace, err := c.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return []finding{labelCheck.fail("namespace %s does not exist", name).curedBy("kubectl create namespace %s", name)}
	case err != nil:
		return []finding{labelCheck.unknown("anything of namespace "+name, err)}
	case namespace.DeletionTimestamp != nil:
		return []finding{labelCheck.fail("namespace %s is being deleted", name).causing("nothing in it is served")}
	}
	t := tenant{cluster: c, Namespace: namespace}
	if c.developer {
		return t.checkAsDeveloper(ctx)
	}
	t.needed = sync.OnceValues(func() ([]fission.Component, error) { return c.componentsFor(ctx, name) })
	phase := c.phases(*namespace)(name)
	probes := []probe{func(context.Context) []finding { return []finding{t.label(phase)} }}
	switch {
	case c.pre:
		probes = nil
	case phase != sidecar.Managed:
	case c.installErr != nil:
		probes = append(probes, t.conditions, t.pods)
	default:
		probes = append(probes, t.conditions, t.objects, t.rightsInForce, t.shards, t.pods, t.httpTriggers, t.otherTriggers)
	}
	return runAll(ctx, append(probes, t.functions, t.annotations, t.podSecurity, t.network)...)
}

// componentsFor follows the executor's sidecar: with shards, a component is bound only where it has work.
func (c *cluster) componentsFor(ctx context.Context, namespace string) ([]fission.Component, error) {
	if c.serving() != fission.ByShards {
		return c.installed(), nil
	}
	var demands []demand.Demand
	var failure error
	for _, kind := range demand.All {
		found, err := kind.List(ctx, c.config, namespace)
		demands, failure = append(demands, found...), cmp.Or(failure, err)
	}
	return slices.DeleteFunc(c.installed(), func(component fission.Component) bool { return !demand.Has(demands, component) }), failure
}

// phases works out each namespace's phase as the sidecars do.
func (c *cluster) phases(namespaces ...corev1.Namespace) func(name string) sidecar.Phase {
	known := sidecar.NewNamespaces(c.injected.Settings, append(c.executorEnv().WorkloadNamespaces(), c.home), func(string) {})
	known.SetStatic(c.executorEnv().StaticNamespaces())
	for i := range namespaces {
		known.Observe(nil, &namespaces[i])
	}
	return func(name string) sidecar.Phase {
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

func (t tenant) label(phase sidecar.Phase) finding {
	selector := t.injected.Settings.Selector
	relabel := "kubectl label --overwrite namespace " + t.Name + " " + strings.ReplaceAll(selector, ",", " ")
	switch {
	case t.installErr != nil && !t.isSelected():
		return labelCheck.unknown("which label nswatcher looks for", t.installErr)
	case phase == sidecar.Protected:
		return labelCheck.fail("%s is protected, and is refused although it has the label", t.Name).
			causing("its functions are not served").curedBy("use another namespace, or take it off protectedNamespaces in nswatcher's Helm values")
	case slices.Contains(t.executorEnv().StaticNamespaces(), t.Name):
		return labelCheck.pass("%s is on Fission's own list, so Fission serves it without nswatcher", t.Name)
	case t.isSelected():
		return labelCheck.pass("%s has the label %s", t.Name, selector)
	case phase == sidecar.Managed:
		return labelCheck.warn("%s has lost the label %s, and its offboarding is paused", t.Name, selector).curedBy("%s, or confirm as its conditions say", relabel)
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
	return labelCheck.fail("%s lacks the label %s%s", t.Name, selector, instead).causing("its triggers answer HTTP 404").curedBy("%s", relabel)
}

func (t tenant) isSelected() bool {
	return t.injected.Settings.Labels().AsSelector().Matches(labels.Set(t.Labels))
}

func (t tenant) conditions(context.Context) []finding {
	const id check = "conditions"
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
		return append(findings, id.fail("the router's sidecar has not written %s", condition.Ready).causing("triggers answer HTTP 404").curedBy("cure the other failures of this report"))
	default:
		return orElse(findings, id.fail("%s is %s, %s: %s", ready.Type, ready.Status, ready.Reason, ready.Message))
	}
}

const sidecarRepairs = "the executor's sidecar repairs this once the other failures of this report are cured"

func (t tenant) objects(ctx context.Context) []finding {
	const id check = "objects"
	const symptom = "function pods are not created or lack rights, or a component cannot work here"
	inspector := provisioner.New(t.client, provisioner.Options{FissionNamespace: t.home, Accounts: t.injected.Settings.Accounts})
	needed, err := t.needed()
	var findings []finding
	if err != nil {
		findings = append(findings, id.unknown("which components have work in "+t.Name, err))
	}
	inspections := inspector.Inspect(ctx, t.Name, needed)
	for _, found := range inspections {
		switch {
		case found.Err != nil:
			findings = append(findings, id.unknown("the state of "+found.Object, found.Err))
		case found.Standing == provisioner.Absent:
			findings = append(findings, id.fail("%s is missing", found.Object).causing(symptom).curedBy(sidecarRepairs))
		case found.Standing == provisioner.Drifted:
			findings = append(findings, id.fail("%s has been changed", found.Object).causing(symptom).curedBy(sidecarRepairs))
		case found.Standing == provisioner.Conflicting:
			findings = append(findings, id.fail("%s is someone else's, and does not grant what Fission needs", found.Object).causing(symptom).
				curedBy("kubectl -n %s delete %s", t.Name, found.Object))
		}
	}
	return orElse(findings, id.pass("all %d accounts, Roles and RoleBindings are in place", len(inspections)))
}

func (t tenant) rightsInForce(ctx context.Context) []finding {
	const id check = "rights-in-force"
	type holder struct {
		account provisioner.Account
		rights  []provisioner.Right
	}
	var holders []holder
	needed, _ := t.needed() // The check of the objects reports the error.
	for _, a := range t.audits() {
		if a.component != fission.Executor && !slices.Contains(needed, a.component) {
			continue
		}
		// What the chart's role lacks has been reported once, for all namespaces.
		rights := slices.DeleteFunc(slices.Clone(a.rights), func(right provisioner.Right) bool {
			return right.Scope != provisioner.Tenant || slices.ContainsFunc(a.missing, func(m provisioner.Missing) bool { return m.Action() == right.Action() })
		})
		holders = append(holders, holder{a.account, rights})
	}
	for _, d := range provisioner.Delegates {
		holders = append(holders, holder{provisioner.Account{Namespace: t.Name, Name: d.Account}, d.Grants.Rights()})
	}

	var findings []finding
	for _, h := range holders {
		denied, err := t.denied(ctx, h.account, h.rights, t.Name)
		switch {
		case err != nil:
			return append(findings, id.unknown("which rights are in force in "+t.Name, err))
		case len(denied) > 1 && len(denied) == len(h.rights):
			findings = append(findings, id.lacks(provisioner.Missing{Account: h.account, Right: denied[0]}, t.Name).curedBy(sidecarRepairs))
			findings[len(findings)-1].Message += ", nor anything else that its RoleBinding should allow"
		default:
			for _, right := range denied {
				findings = append(findings, id.lacks(provisioner.Missing{Account: h.account, Right: right}, t.Name).curedBy(sidecarRepairs))
			}
		}
	}
	return orElse(findings, id.pass("the rights of the components, the fetcher and the builder are in force"))
}
