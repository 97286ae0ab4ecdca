package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/networkpolicy"
	"nswatcher/provisioner"
	"nswatcher/provisioner/contract"
)

// admissionPolicy is one of the chart's ValidatingAdmissionPolicies, and what becomes possible without it.
type admissionPolicy struct{ name, allows string }

var chartPolicies = []admissionPolicy{
	{provisioner.PolicyPrefix + "provisioning", "a compromised executor can bind itself into any namespace and read its Secrets"},
	{provisioner.PolicyPrefix + "conditions", "a compromised Fission pod can label any namespace through its status, and write the conditions of the others"},
	{provisioner.PolicyPrefix + "tenants", "a compromised executor of Fission 1.27 can make any namespace a tenant"},
	{provisioner.PolicyPrefix + "route-claims", "a compromised router can change any ConfigMap in Fission's namespace"},
	{provisioner.PolicyPrefix + "endpoints", "after Fission 1.27, a tenant's Service can take the calls of another namespace's function"},
	{provisioner.PolicyPrefix + "dry-runs", "a compromised injector can create pods in Fission's namespace"},
	{provisioner.PolicyPrefix + "routes", "on Fission 1.27, a confined namespace can take a neighbour's route"},
	{provisioner.PolicyPrefix + "ingresses", "on Fission 1.27, a trigger can change or delete another namespace's Ingress"},
}

func (c *cluster) admissionPolicies(ctx context.Context) []finding {
	const id check = "admission-policy"
	admission := c.client.AdmissionregistrationV1()
	var findings []finding
	absent := 0
	for _, f := range chartPolicies {
		_, policyErr := admission.ValidatingAdmissionPolicies().Get(ctx, f.name, metav1.GetOptions{})
		binding, err := admission.ValidatingAdmissionPolicyBindings().Get(ctx, f.name, metav1.GetOptions{})
		for _, err := range []error{policyErr, err} {
			if err != nil && !apierrors.IsNotFound(err) {
				return []finding{id.unknown("whether the admission policies are enforced", err)}
			}
		}
		if policyErr != nil && err != nil {
			absent++
		}
		if policyErr != nil || err != nil || binding.Spec.PolicyName != f.name || !slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny) {
			findings = append(findings, id.fail("ValidatingAdmissionPolicy %s is missing, or has no binding that denies", f.name).withSymptom(f.allows).withFix(fixByHelm))
		}
	}
	if absent == len(chartPolicies) {
		symptom := chartPolicies[0].allows
		if c.serving() == fission.ByTenants {
			symptom += ", no namespace is confined, and a trigger can delete another namespace's Ingress"
		}
		return []finding{id.warn("the admission policies are turned off").withSymptom(symptom).withFix("set admissionPolicy.enabled=true in nswatcher's Helm values")}
	}
	return orPass(findings, id.pass("the admission policies limit these permissions to labelled, unprotected namespaces"))
}

// outdatedPolicies are the components that earlier chart versions had a NetworkPolicy for.
var outdatedPolicies = []fission.Component{fission.Executor, fission.Router}

func isOurPolicy(policy networkingv1.NetworkPolicy) bool { return networkpolicy.IsOurs(&policy) }

// isOutdatedPolicy recognizes the NetworkPolicies of earlier chart versions. A Helm upgrade removes them, but `kubectl apply` does not.
func isOutdatedPolicy(policy networkingv1.NetworkPolicy) bool {
	return slices.ContainsFunc(outdatedPolicies, func(c fission.Component) bool { return policy.Name == contract.RoleName(c) }) &&
		policy.Labels["app.kubernetes.io/name"] == names.Product
}

// usersPolicies returns the policies that nswatcher did not create.
func usersPolicies(policies []networkingv1.NetworkPolicy) []networkingv1.NetworkPolicy {
	return slices.DeleteFunc(slices.Clone(policies), func(p networkingv1.NetworkPolicy) bool { return isOurPolicy(p) || isOutdatedPolicy(p) })
}

// ingressPolicies lists, for each component, the NetworkPolicies in Fission's namespace that restrict ingress to it.
func (c *cluster) ingressPolicies(ctx context.Context) (map[fission.Component][]networkingv1.NetworkPolicy, error) {
	list, err := c.client.NetworkingV1().NetworkPolicies(c.fissionNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	found := map[fission.Component][]networkingv1.NetworkPolicy{}
	for _, component := range networkpolicy.Guarded {
		found[component] = policiesSelecting(list.Items, c.podLabels(component), networkingv1.PolicyTypeIngress)
	}
	return found, nil
}

// anyTenant represents a function pod in an arbitrary managed namespace.
func (c *cluster) anyTenant() remotePod {
	return remotePod{namespace: c.injected.Settings.Labels(), pod: functionPod}
}

// howToClose is the fix for a port of Fission's that these policies leave open.
func howToClose(policies []networkingv1.NetworkPolicy) string {
	switch theirs := usersPolicies(policies); {
	case slices.ContainsFunc(policies, isOutdatedPolicy):
		return "delete the NetworkPolicies nswatcher-executor and nswatcher-router, which an earlier version left behind"
	case len(theirs) > 0:
		return "allow fewer ports in NetworkPolicy " + strings.Join(namesOf(theirs), ", ")
	default:
		return "set networkPolicy.enabled=true in nswatcher's Helm values; if it is set, see the check other-policy-apis and the injector's log"
	}
}

// foreignPolicies reports where the injector has withdrawn its NetworkPolicies.
func (c *cluster) foreignPolicies(ctx context.Context) []finding {
	const id check = "other-policy-apis"
	found, err := networkpolicy.FindForeign(ctx, c.metadata)
	if err != nil {
		return []finding{id.unknown("whether policies of other network APIs exist", err).skippedIfForbidden()}
	}
	var findings []finding
	for _, namespace := range slices.Sorted(maps.Keys(found)) {
		where := "in namespace " + namespace
		if namespace == metav1.NamespaceAll {
			where = "in any namespace"
		}
		findings = append(findings, id.warn("nswatcher keeps no NetworkPolicy %s, because one would open what %s closes", where, found[namespace]).
			withSymptom("only your own policies keep tenants from each other's pods and from Fission's internal ports").
			withFix("close what the Network section of docs/security.md lists; if that policy does not apply to those pods, label it %s=true", networkpolicy.AdditiveLabel))
	}
	return findings
}

// closedFissionPorts warns if the user's own NetworkPolicies block one of Fission's ports. The policies of an earlier
// nswatcher version reopened such ports, but the current ones do not.
func (c *cluster) closedFissionPorts(ctx context.Context) []finding {
	const id check = "own-network-policies"
	if c.workloadsErr != nil {
		return nil // fissionSettings reports this error.
	}
	ingressPolicies, err := c.ingressPolicies(ctx)
	if err != nil {
		return []finding{id.unknown("whether Fission's pods have NetworkPolicies of their own", err)}
	}
	var closing []networkingv1.NetworkPolicy
	var closed []string
	for _, component := range networkpolicy.Guarded {
		port := int32(names.FissionPort)
		if component == fission.Storage {
			port = names.StoragePort
		}
		policies := slices.DeleteFunc(slices.Clone(ingressPolicies[component]), isOutdatedPolicy)
		if theirs := usersPolicies(policies); len(theirs) > 0 && !opensToSome(policies, port) {
			closing, closed = append(closing, theirs...), append(closed, fmt.Sprintf("port %d of the %s", port, component.Name))
		}
	}
	if len(closed) == 0 {
		return nil
	}
	return []finding{id.warn("NetworkPolicy %s blocks all traffic to %s", strings.Join(namesOf(closing), ", "), strings.Join(closed, ", ")).
		withSymptom("calls or cold starts time out, since nswatcher's policies do not reopen ports that your policies block").
		withFix("allow those ports in a NetworkPolicy of your own, as listed in the Network section of docs/security.md")}
}

func opensToSome(policies []networkingv1.NetworkPolicy, port int32) bool {
	return slices.ContainsFunc(policies, func(policy networkingv1.NetworkPolicy) bool {
		return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
			// A named port may be this one.
			return covers(rule.Ports, port) || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool { return p.Port != nil && p.Port.StrVal != "" })
		})
	})
}
