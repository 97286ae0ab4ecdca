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
	"nswatcher/internal/netpolicy"
)

const (
	fetcherPort  = 8000
	functionPort = 8888
	storagePort  = 8000
)

const tenantNetworkCheck check = "network-policy"

// functionPod stands for the pods that a namespace does not have yet.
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
		return []finding{tenantNetworkCheck.unknown("whether a NetworkPolicy cuts function pods off", err)}
	}
	return append(t.fissionGetsThrough(ctx, list.Items), t.neighboursGetThrough(list.Items)...)
}

// neighboursGetThrough warns where a tenant's own policy has replaced ours and allows more.
func (t tenant) neighboursGetThrough(policies []networkingv1.NetworkPolicy) []finding {
	if !t.injected.Settings.Isolated().Network {
		return nil
	}
	for _, pod := range []labels.Set{functionPod, labels.Merge(functionPod, labels.Set{"managed": "false"})} {
		inward := governing(policies, pod, networkingv1.PolicyTypeIngress)
		if admits(inward, t.anyTenant(), functionPort) || admits(inward, t.anyTenant(), fetcherPort) {
			return []finding{isolationCheck.warn("other tenants' pods may connect to this namespace's function pods").
				causing("a neighbour can call its functions directly, or load code into its pool").
				curedBy("label the namespace, and have its own NetworkPolicies admit only itself and Fission, or give them the label %s=true", netpolicy.AdditiveLabel)}
		}
	}
	return nil
}

func (t tenant) fissionGetsThrough(ctx context.Context, policies []networkingv1.NetworkPolicy) []finding {
	const id = tenantNetworkCheck
	inward, outward := governing(policies, functionPod, networkingv1.PolicyTypeIngress), governing(policies, functionPod, networkingv1.PolicyTypeEgress)
	if slices.ContainsFunc(inward, isOurPolicy) {
		inward = nil // Ours lets Fission in, and no other policy can take that back.
	}
	open := id.pass("no NetworkPolicy keeps Fission from its function pods")
	if len(inward)+len(outward) == 0 {
		return []finding{open}
	}
	if t.home == "" {
		return []finding{id.unknown("whether the NetworkPolicies let Fission through", t.workloadsErr)}
	}
	home, err := t.client.CoreV1().Namespaces().Get(ctx, t.home, metav1.GetOptions{})
	if err != nil {
		return []finding{id.unknown("whether the NetworkPolicies let Fission through", err)}
	}
	remoteOf := func(component fission.Component) remote {
		return remote{namespace: home.Labels, pod: t.podLabels(component)}
	}

	var findings []finding
	blocked := func(policies []networkingv1.NetworkPolicy, what, symptom string) {
		findings = append(findings, id.warn("NetworkPolicy %s does not let %s", strings.Join(namesOf(policies), ", "), what).
			causing(symptom).curedBy("add the NetworkPolicy allow-fission of docs/troubleshooting.md to this namespace"))
	}
	if !admits(inward, remoteOf(fission.Executor), fetcherPort) {
		blocked(inward, "the executor reach function pods on port 8000", "specialization times out, so every cold start fails")
	}
	if !admits(inward, remoteOf(fission.Router), functionPort) {
		blocked(inward, "the router reach function pods on port 8888", "calls time out")
	}
	if !letsOut(outward, func(rule networkingv1.NetworkPolicyEgressRule) bool { return reachesAddresses(rule.To) }) {
		blocked(outward, "function pods reach the API server", "the fetcher cannot read packages, so every cold start fails")
	}
	if !letsOut(outward, func(rule networkingv1.NetworkPolicyEgressRule) bool {
		return remoteOf(fission.Storage).isAmong(rule.To) && covers(rule.Ports, storagePort)
	}) {
		blocked(outward, "function pods reach the storage service on port 8000", "functions with an uploaded archive cannot start")
	}
	return orElse(findings, open)
}

// governing keeps the policies that isolate a pod in one direction.
func governing(policies []networkingv1.NetworkPolicy, pod labels.Set, direction networkingv1.PolicyType) []networkingv1.NetworkPolicy {
	return slices.DeleteFunc(slices.Clone(policies), func(policy networkingv1.NetworkPolicy) bool {
		return !selects(&policy.Spec.PodSelector, pod) || !slices.Contains(policy.Spec.PolicyTypes, direction)
	})
}

func admits(policies []networkingv1.NetworkPolicy, from remote, port int32) bool {
	return len(policies) == 0 || slices.ContainsFunc(policies, func(policy networkingv1.NetworkPolicy) bool {
		return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
			return from.isAmong(rule.From) && covers(rule.Ports, port)
		})
	})
}

func letsOut(policies []networkingv1.NetworkPolicy, serves func(networkingv1.NetworkPolicyEgressRule) bool) bool {
	return len(policies) == 0 || slices.ContainsFunc(policies, func(policy networkingv1.NetworkPolicy) bool {
		return slices.ContainsFunc(policy.Spec.Egress, serves)
	})
}

// remote is a pod in another namespace.
type remote struct{ namespace, pod labels.Set }

func (r remote) isAmong(peers []networkingv1.NetworkPolicyPeer) bool {
	return len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.NamespaceSelector != nil && selects(peer.NamespaceSelector, r.namespace) && (peer.PodSelector == nil || selects(peer.PodSelector, r.pod))
	})
}

// reachesAddresses reports whether a rule can cover the API server, which no selector matches.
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
