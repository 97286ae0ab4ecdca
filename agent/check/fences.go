package check

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/provisioner"
)

// fence is one of the chart's admission policies, and what the lack of it allows.
type fence struct{ name, allows string }

var fences = []fence{
	{provisioner.PolicyPrefix + "provisioning", "a compromised executor can bind itself into any namespace and read its Secrets"},
	{provisioner.PolicyPrefix + "conditions", "a compromised Fission pod can label any namespace through its status"},
	{provisioner.PolicyPrefix + "tenants", "a compromised executor of Fission 1.27 can make any namespace a tenant"},
}

func (c *cluster) admissionPolicies(ctx context.Context) []finding {
	const id check = "admission-policy"
	admission := c.client.AdmissionregistrationV1()
	var findings []finding
	absent := 0
	for _, f := range fences {
		_, policyErr := admission.ValidatingAdmissionPolicies().Get(ctx, f.name, metav1.GetOptions{})
		binding, err := admission.ValidatingAdmissionPolicyBindings().Get(ctx, f.name, metav1.GetOptions{})
		for _, err := range []error{policyErr, err} {
			if err != nil && !apierrors.IsNotFound(err) {
				return []finding{id.unknown("whether the admission policies are in force", err)}
			}
		}
		if policyErr != nil && err != nil {
			absent++
		}
		if policyErr != nil || err != nil || binding.Spec.PolicyName != f.name || !slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny) {
			findings = append(findings, id.fail("ValidatingAdmissionPolicy %s is missing, or has no binding that denies", f.name).causing(f.allows).curedBy(helmRestores))
		}
	}
	if absent == len(fences) {
		return []finding{id.warn("the admission policies are turned off").causing(fences[0].allows).curedBy("set admissionPolicy.enabled=true in nswatcher's Helm values")}
	}
	return orElse(findings, id.pass("the admission policies confine these rights to labelled, unprotected namespaces"))
}

// guarded are the components whose shards listen. Each has a NetworkPolicy named as its role is.
var guarded = []fission.Component{fission.Executor, fission.Router}

func isOurPolicy(policy networkingv1.NetworkPolicy) bool {
	return slices.ContainsFunc(guarded, func(c fission.Component) bool { return policy.Name == provisioner.RoleName(c) })
}

// isolating lists the policies in Fission's namespace that limit who may reach a component.
func (c *cluster) isolating(ctx context.Context) (map[fission.Component][]networkingv1.NetworkPolicy, error) {
	list, err := c.client.NetworkingV1().NetworkPolicies(c.home).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	found := map[fission.Component][]networkingv1.NetworkPolicy{}
	for _, component := range guarded {
		found[component] = governing(list.Items, c.podLabels(component), networkingv1.PolicyTypeIngress)
	}
	return found, nil
}

func (c *cluster) networkPolicies(ctx context.Context) []finding {
	const id check = "shard-ports"
	if c.serving() != fission.ByShards {
		return nil
	}
	isolating, err := c.isolating(ctx)
	if err != nil {
		return []finding{id.unknown("whether the shards' ports are guarded", err)}
	}
	var findings []finding
	for _, component := range guarded {
		if len(isolating[component]) == 0 {
			findings = append(findings, id.warn("no NetworkPolicy guards the %s's shards", component.Name).
				causing("any pod can call a shard's port and get around the routing rules").curedBy("set networkPolicy.enabled=true in nswatcher's Helm values"))
		}
	}
	return orElse(findings, id.pass("NetworkPolicies guard the shards' ports, if the network plugin enforces them"))
}

// widenedPolicies exists because NetworkPolicies add up: ours would open what the user's own have closed.
func (c *cluster) widenedPolicies(ctx context.Context) []finding {
	const id check = "own-network-policies"
	if c.workloadsErr != nil {
		return nil // hostSettings says that Fission's workloads are unknown.
	}
	isolating, err := c.isolating(ctx)
	if err != nil {
		return []finding{id.unknown("whether Fission's pods have NetworkPolicies of their own", err)}
	}
	all := slices.Concat(isolating[fission.Executor], isolating[fission.Router])
	theirs := namesOf(slices.DeleteFunc(slices.Clone(all), isOurPolicy))
	if len(theirs) == 0 || (c.installErr == nil && !slices.ContainsFunc(all, isOurPolicy)) {
		return nil
	}
	return []finding{id.warn("NetworkPolicy %s limits who reaches Fission, and nswatcher's policies allow more", strings.Join(theirs, ", ")).
		causing("every pod may reach the router's and the executor's own ports again").
		curedBy("set networkPolicy.enabled=false in nswatcher's Helm values, and allow port 8890 of the executor from router and executor pods")}
}
