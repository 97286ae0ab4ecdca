// Package netpolicy reconciles the NetworkPolicies for Fission's pods and for function and builder pods.
// It runs in the leading injector. NetworkPolicies are additive, so one of ours
// could allow traffic that another policy blocks. Ours therefore yield on pods that another policy isolates,
// and wherever there is a policy of another API.
package netpolicy

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/networkpolicy"
	"nswatcher/internal/settings"
)

const lastPort = 65535

// specs holds the policies of one namespace by name.
type specs map[string]networkingv1.NetworkPolicySpec

// forFission returns the policies that block the ports through which a caller could bypass the sidecars.
// With foreign policies, it only lets the sidecars and the API server into pods that NetworkPolicies isolate anyway.
func forFission(s settings.Settings, pods []*corev1.Pod, others []*networkingv1.NetworkPolicy, hasForeign bool) specs {
	isolated, wanted := s.Isolated(), specs{}
	for _, component := range networkpolicy.Guarded {
		closed, forPeers := []int32{names.ExecutorPort}, []int32(nil)
		switch component {
		case fission.Executor:
			forPeers = []int32{names.ExecutorPort}
			if isolated.Network != settings.Off {
				closed, forPeers = append(closed, names.FissionPort), append(forPeers, names.FissionPort)
			}
		case fission.Router:
			if isolated.FunctionPaths != settings.Off {
				closed = append(closed, names.MovedRouterPort)
			}
		default:
			closed = append(closed, names.MovedStoragePort)
		}

		wanted.addPolicy(networkpolicy.NameOf(component), labels.Set{fission.SvcLabel: component.Svc}, closed, forPeers, isIsolated(labelsOf(component, pods), others), hasForeign)
	}
	streams, injector := []int32{names.ExecutorPort}, names.InjectorLabels()
	wanted.addPolicy(networkpolicy.Standbys, names.StandbyLabels(), streams, streams, isIsolated(labelsOfStandbys(pods), others), hasForeign)
	if isIsolated([]labels.Set{injector}, others) {
		// Allow any source: no selector matches the API server, and no Fission pod can be created unless it reaches the webhook.
		wanted[networkpolicy.Injector] = ingressOnly(metav1.LabelSelector{MatchLabels: names.InjectorLabels()}, []networkingv1.NetworkPolicyIngressRule{{Ports: tcpPorts(names.WebhookPort)}})
	}
	return wanted
}

// addPolicy adds the policy for one kind of pod, unless it would have no rules.
func (wanted specs) addPolicy(name string, pods labels.Set, closed, forPeers []int32, isolatedByOthers, hasForeign bool) {
	if hasForeign && !isolatedByOthers {
		return
	}
	var rules []networkingv1.NetworkPolicyIngressRule
	if isolatedByOthers {
		// Allow only the port of the routers' streams. Only nswatcher's sidecars use it, and no function can be served without it.
		forPeers = slices.DeleteFunc(slices.Clone(forPeers), func(port int32) bool { return port != names.ExecutorPort })
	} else {
		rules = append(rules, networkingv1.NetworkPolicyIngressRule{Ports: allPortsBut(closed)})
	}
	if len(forPeers) > 0 {
		rules = append(rules, networkingv1.NetworkPolicyIngressRule{
			Ports: tcpPorts(forPeers...), From: []networkingv1.NetworkPolicyPeer{{PodSelector: podsOf(fission.Router, fission.Executor)}, {PodSelector: standbys()}},
		})
	}
	if len(rules) > 0 {
		wanted[name] = ingressOnly(metav1.LabelSelector{MatchLabels: pods}, rules)
	}
}

// forTenant lets only the namespace itself, and the components that need to, reach function and builder pods.
func forTenant(fissionNamespace string, others []*networkingv1.NetworkPolicy) specs {
	exclusions, possible := exclusionsFor(others)
	if !possible {
		return nil
	}
	policy := func(pods metav1.LabelSelectorRequirement, callers ...*metav1.LabelSelector) networkingv1.NetworkPolicySpec {
		from := []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{}}}
		for _, caller := range callers {
			from = append(from, networkingv1.NetworkPolicyPeer{
				NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: fissionNamespace}}, PodSelector: caller,
			})
		}
		return ingressOnly(metav1.LabelSelector{MatchExpressions: append([]metav1.LabelSelectorRequirement{pods}, exclusions...)},
			[]networkingv1.NetworkPolicyIngressRule{{From: from}})
	}
	return specs{
		networkpolicy.Functions: policy(metav1.LabelSelectorRequirement{Key: functionLabel, Operator: metav1.LabelSelectorOpExists}, podsOf(fission.Router, fission.Executor), standbys()),
		networkpolicy.Builders:  policy(metav1.LabelSelectorRequirement{Key: builderLabel, Operator: metav1.LabelSelectorOpIn, Values: []string{"buildermgr"}}, podsOf(fission.BuilderMgr)),
	}
}

func standbys() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: names.StandbyLabels()}
}

func ingressOnly(pods metav1.LabelSelector, rules []networkingv1.NetworkPolicyIngressRule) networkingv1.NetworkPolicySpec {
	return networkingv1.NetworkPolicySpec{PodSelector: pods, PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}, Ingress: rules}
}

func podsOf(components ...fission.Component) *metav1.LabelSelector {
	var services []string
	for _, c := range components {
		services = append(services, c.Svc)
	}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: fission.SvcLabel, Operator: metav1.LabelSelectorOpIn, Values: services}}}
}

// allPortsBut lists every port except closed. A policy cannot deny a port, and a mesh's proxy may listen on any.
func allPortsBut(closed []int32) []networkingv1.NetworkPolicyPort {
	// Known ports are also listed singly, for network plugins that ignore endPort.
	known := []int32{names.StoragePort, names.FissionMetricsPort, names.FissionPort, internalRouterPort, names.AdminPort}
	ports := tcpPorts(slices.DeleteFunc(known, func(port int32) bool { return slices.Contains(closed, port) })...)
	span := func(first, last int32) {
		if first > last {
			return
		}
		port := tcpPorts(first)[0]
		if first < last {
			port.EndPort = &last
		}
		ports = append(ports, port)
	}
	first := int32(1)
	for _, port := range slices.Sorted(slices.Values(closed)) {
		span(first, port-1)
		first = port + 1
	}
	span(first, lastPort)
	return ports
}

func tcpPorts(numbers ...int32) []networkingv1.NetworkPolicyPort {
	var ports []networkingv1.NetworkPolicyPort
	for _, number := range numbers {
		ports = append(ports, networkingv1.NetworkPolicyPort{Protocol: ptr.To(corev1.ProtocolTCP), Port: ptr.To(intstr.FromInt32(number))})
	}
	return ports
}

// internalRouterPort is where the router of Fission 1.27 takes calls from the other components.
const internalRouterPort = 8889
