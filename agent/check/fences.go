package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/names"
	"nswatcher/internal/netpolicy"
	"nswatcher/provisioner"
)

// fence is one of the chart's admission policies, and what the lack of it allows.
type fence struct{ name, allows string }

var fences = []fence{
	{provisioner.PolicyPrefix + "provisioning", "a compromised executor can bind itself into any namespace and read its Secrets"},
	{provisioner.PolicyPrefix + "conditions", "a compromised Fission pod can label any namespace through its status"},
	{provisioner.PolicyPrefix + "tenants", "a compromised executor of Fission 1.27 can make any namespace a tenant"},
	{provisioner.PolicyPrefix + "leases", "a compromised executor can take the Leases of the other components"},
	{provisioner.PolicyPrefix + "dry-runs", "a compromised injector can create pods in Fission's namespace"},
	{provisioner.PolicyPrefix + "routes", "on Fission 1.27, a confined namespace can take a neighbour's route"},
	{provisioner.PolicyPrefix + "ingresses", "on Fission 1.27, a trigger can change or delete another namespace's Ingress"},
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
		symptom := fences[0].allows
		if c.serving() == fission.ByTenants {
			symptom += ", no namespace is confined, and a trigger can delete another namespace's Ingress"
		}
		return []finding{id.warn("the admission policies are turned off").causing(symptom).curedBy("set admissionPolicy.enabled=true in nswatcher's Helm values")}
	}
	return orElse(findings, id.pass("the admission policies confine these rights to labelled, unprotected namespaces"))
}

// guarded are the components whose shards listen.
var guarded = []fission.Component{fission.Executor, fission.Router}

func isOurPolicy(policy networkingv1.NetworkPolicy) bool { return netpolicy.IsOurs(&policy) }

// isOutdatedPolicy knows the policies that the chart itself used to render. Helm removes them, and `kubectl apply` does not.
func isOutdatedPolicy(policy networkingv1.NetworkPolicy) bool {
	return slices.ContainsFunc(guarded, func(c fission.Component) bool { return policy.Name == provisioner.RoleName(c) }) &&
		policy.Labels["app.kubernetes.io/name"] == names.Product
}

// usersPolicies leaves out nswatcher's.
func usersPolicies(policies []networkingv1.NetworkPolicy) []networkingv1.NetworkPolicy {
	return slices.DeleteFunc(slices.Clone(policies), func(p networkingv1.NetworkPolicy) bool { return isOurPolicy(p) || isOutdatedPolicy(p) })
}

// isolating lists the policies in Fission's namespace that limit who may reach a component.
func (c *cluster) isolating(ctx context.Context) (map[fission.Component][]networkingv1.NetworkPolicy, error) {
	list, err := c.client.NetworkingV1().NetworkPolicies(c.home).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	found := map[fission.Component][]networkingv1.NetworkPolicy{}
	for _, component := range netpolicy.Guarded {
		found[component] = governing(list.Items, c.podLabels(component), networkingv1.PolicyTypeIngress)
	}
	return found, nil
}

// anyTenant stands for a function pod in some managed namespace.
func (c *cluster) anyTenant() remote {
	return remote{namespace: c.injected.Settings.Labels(), pod: functionPod}
}

// howToClose is the fix for a port of Fission's that these policies leave open.
func howToClose(policies []networkingv1.NetworkPolicy) string {
	switch theirs := usersPolicies(policies); {
	case slices.ContainsFunc(policies, isOutdatedPolicy):
		return "delete the NetworkPolicies nswatcher-executor and nswatcher-router, which an earlier version left"
	case len(theirs) > 0:
		return "allow fewer ports in NetworkPolicy " + strings.Join(namesOf(theirs), ", ")
	default:
		return "set networkPolicy.enabled=true in nswatcher's Helm values; if it is set, see the injector's log"
	}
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
		if admits(isolating[component], c.anyTenant(), names.FirstShardPort) {
			findings = append(findings, id.warn("no NetworkPolicy guards the %s's shards", component.Name).
				causing("any pod can call a shard's port and get around the routing rules").curedBy("%s", howToClose(isolating[component])))
		}
	}
	return orElse(findings, id.pass("NetworkPolicies guard the shards' ports, if the network plugin enforces them"))
}

// widenedPolicies warns where the user's own policies close one of Fission's ports. Ours do not open it again, and an earlier version's did.
func (c *cluster) widenedPolicies(ctx context.Context) []finding {
	const id check = "own-network-policies"
	if c.workloadsErr != nil {
		return nil // hostSettings says that Fission's workloads are unknown.
	}
	isolating, err := c.isolating(ctx)
	if err != nil {
		return []finding{id.unknown("whether Fission's pods have NetworkPolicies of their own", err)}
	}
	var closing []networkingv1.NetworkPolicy
	var closed []string
	for _, component := range netpolicy.Guarded {
		port := int32(names.FissionPort)
		if component == fission.Storage {
			port = names.StoragePort
		}
		policies := slices.DeleteFunc(slices.Clone(isolating[component]), isOutdatedPolicy)
		if theirs := usersPolicies(policies); len(theirs) > 0 && !opensToSome(policies, port) {
			closing, closed = append(closing, theirs...), append(closed, fmt.Sprintf("port %d of the %s", port, component.Name))
		}
	}
	if len(closed) == 0 {
		return nil
	}
	return []finding{id.warn("NetworkPolicy %s lets nobody reach %s", strings.Join(namesOf(closing), ", "), strings.Join(closed, ", ")).
		causing("calls or cold starts time out, since nswatcher's policies do not open what yours have closed").
		curedBy("allow those ports in a NetworkPolicy of your own, as the section Network of docs/security.md lists them")}
}

func opensToSome(policies []networkingv1.NetworkPolicy, port int32) bool {
	return slices.ContainsFunc(policies, func(policy networkingv1.NetworkPolicy) bool {
		return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
			// A named port may be this one.
			return covers(rule.Ports, port) || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool { return p.Port != nil && p.Port.StrVal != "" })
		})
	})
}
