package check

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/fission"
	"nswatcher/internal/networkpolicy"
	"nswatcher/internal/settings"
)

const (
	fetcherPort  = 8000
	functionPort = 8888
	storagePort  = 8000
)

const tenantNetworkCheck check = "network-policy"

// functionPod holds the labels of a typical function pod, so that policies can be checked before any such pod exists.
var functionPod = labels.Set{"executorType": "poolmgr", "managed": "true"}

func (c *cluster) podLabels(component fission.Component) labels.Set {
	if w, found := c.workload(component); found {
		return w.pod.Labels
	}
	return labels.Set{fission.SvcLabel: component.Svc}
}

func (t tenant) network(ctx context.Context) []finding {
	list, err := t.client.NetworkingV1().NetworkPolicies(t.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return []finding{tenantNetworkCheck.unknown("whether a NetworkPolicy blocks traffic to or from function pods", err)}
	}
	return append(t.fissionConnectivity(ctx, list.Items), t.neighbourAccess(list.Items)...)
}

// neighbourAccess warns if a tenant's own NetworkPolicy has replaced nswatcher's and lets other tenants in.
func (t tenant) neighbourAccess(policies []networkingv1.NetworkPolicy) []finding {
	if reach := t.injected.Settings.Isolated().Network; reach == settings.Off || t.developer || (reach == settings.OutsideStatic && t.isStatic(t.Name)) {
		return nil
	}
	for _, pod := range []labels.Set{functionPod, labels.Merge(functionPod, labels.Set{"managed": "false"})} {
		ingress := policiesSelecting(policies, pod, networkingv1.PolicyTypeIngress)
		if allowsIngress(ingress, t.anyTenant(), functionPort) || allowsIngress(ingress, t.anyTenant(), fetcherPort) {
			return []finding{isolationCheck.warn("other tenants' pods may connect to this namespace's function pods").
				withSymptom("a neighbour can call its functions directly, or load code into its pool").
				withFix("label the namespace, and have its own NetworkPolicies admit only itself and Fission, or give them the label %s=true", networkpolicy.AdditiveLabel)}
		}
	}
	return nil
}

func (t tenant) fissionConnectivity(ctx context.Context, policies []networkingv1.NetworkPolicy) []finding {
	const id = tenantNetworkCheck
	ingress, egress := policiesSelecting(policies, functionPod, networkingv1.PolicyTypeIngress), policiesSelecting(policies, functionPod, networkingv1.PolicyTypeEgress)
	if slices.ContainsFunc(ingress, isOurPolicy) {
		ingress = nil // nswatcher's policy allows Fission, and NetworkPolicies are additive.
	}
	open := id.pass("no NetworkPolicy blocks traffic between Fission and its function pods")
	if len(ingress)+len(egress) == 0 {
		return []finding{open}
	}
	if t.fissionNamespace == "" {
		return []finding{id.unknown("whether the NetworkPolicies let Fission through", t.workloadsErr)}
	}
	fissionNamespace, err := t.client.CoreV1().Namespaces().Get(ctx, t.fissionNamespace, metav1.GetOptions{})
	if err != nil {
		return []finding{id.unknown("whether the NetworkPolicies let Fission through", err)}
	}
	remoteOf := func(component fission.Component) remotePod {
		return remotePod{namespace: fissionNamespace.Labels, pod: t.podLabels(component)}
	}

	var findings []finding
	blocked := func(policies []networkingv1.NetworkPolicy, what, symptom string) {
		findings = append(findings, id.warn("NetworkPolicy %s does not let %s", strings.Join(namesOf(policies), ", "), what).
			withSymptom(symptom).withFix("add the NetworkPolicy of docs/examples/allow-fission.yaml to this namespace"))
	}
	if !allowsIngress(ingress, remoteOf(fission.Executor), fetcherPort) {
		blocked(ingress, "the executor reach function pods on port 8000", "specialization times out, so every cold start fails")
	}
	if !allowsIngress(ingress, remoteOf(fission.Router), functionPort) {
		blocked(ingress, "the router reach function pods on port 8888", "calls time out")
	}
	if !allowsEgress(egress, func(rule networkingv1.NetworkPolicyEgressRule) bool { return reachesAddresses(rule.To) }) {
		blocked(egress, "function pods reach the API server", "the fetcher cannot read packages, so every cold start fails")
	}
	if !allowsEgress(egress, func(rule networkingv1.NetworkPolicyEgressRule) bool {
		return remoteOf(fission.Storage).isAmong(rule.To) && covers(rule.Ports, storagePort)
	}) {
		blocked(egress, "function pods reach the storage service on port 8000", "functions with an uploaded archive cannot start")
	}
	return orPass(findings, open)
}

// policiesSelecting returns the policies that apply to a pod in the given direction.
func policiesSelecting(policies []networkingv1.NetworkPolicy, pod labels.Set, direction networkingv1.PolicyType) []networkingv1.NetworkPolicy {
	return slices.DeleteFunc(slices.Clone(policies), func(policy networkingv1.NetworkPolicy) bool {
		return !selects(&policy.Spec.PodSelector, pod) || !slices.Contains(policy.Spec.PolicyTypes, direction)
	})
}

func allowsIngress(policies []networkingv1.NetworkPolicy, from remotePod, port int32) bool {
	return len(policies) == 0 || slices.ContainsFunc(policies, func(policy networkingv1.NetworkPolicy) bool {
		return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
			return from.isAmong(rule.From) && covers(rule.Ports, port)
		})
	})
}

func allowsEgress(policies []networkingv1.NetworkPolicy, serves func(networkingv1.NetworkPolicyEgressRule) bool) bool {
	return len(policies) == 0 || slices.ContainsFunc(policies, func(policy networkingv1.NetworkPolicy) bool {
		return slices.ContainsFunc(policy.Spec.Egress, serves)
	})
}

// remotePod is a pod in another namespace.
type remotePod struct{ namespace, pod labels.Set }

func (r remotePod) isAmong(peers []networkingv1.NetworkPolicyPeer) bool {
	return len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.NamespaceSelector != nil && selects(peer.NamespaceSelector, r.namespace) && (peer.PodSelector == nil || selects(peer.PodSelector, r.pod))
	})
}

// reachesAddresses reports whether a rule can match the API server, which pod and namespace selectors never do.
func reachesAddresses(peers []networkingv1.NetworkPolicyPeer) bool {
	return len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool { return peer.IPBlock != nil })
}

func covers(ports []networkingv1.NetworkPolicyPort, port int32) bool {
	return len(ports) == 0 || slices.ContainsFunc(ports, func(p networkingv1.NetworkPolicyPort) bool {
		if p.Protocol != nil && *p.Protocol != corev1.ProtocolTCP {
			return false
		}
		return p.Port == nil || p.Port.IntVal == port || (p.EndPort != nil && p.Port.IntVal <= port && port <= *p.EndPort)
	})
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

func namesOf(policies []networkingv1.NetworkPolicy) []string {
	var all []string
	for _, policy := range policies {
		all = append(all, policy.Name)
	}
	slices.Sort(all)
	return slices.Compact(all)
}
