package fission

import (
	"cmp"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Fission's labels on the Ingress of a trigger.
const (
	TriggerNamespaceLabel = "triggerNamespace"
	TriggerNameLabel      = "triggerName"
)

// WantsIngress reports whether Fission's router makes an Ingress for the trigger.
func (s HTTPTriggerSpec) WantsIngress() bool {
	if s.Route != nil {
		return s.Route.Provider == "ingress"
	}
	return s.CreateIngress
}

// IngressOf returns the Ingress that Fission's router creates for a trigger, in the router's namespace.
func IngressOf(trigger *HTTPTrigger) *networkingv1.Ingress {
	config := trigger.Spec.Ingress
	host, path := trigger.Spec.Host, trigger.Spec.Path()
	if config.Host != "" && config.Path != "" {
		host, path = config.Host, config.Path
	}
	if route := trigger.Spec.Route; route != nil {
		if len(route.Hostnames) > 0 {
			host, config.Host = route.Hostnames[0], route.Hostnames[0]
		}
		path, config.TLS, config.Annotations = cmp.Or(route.Path, path), route.TLS, route.Annotations
	}
	rule := networkingv1.IngressRule{}
	if host != "*" {
		rule.Host = host
	}
	router := &networkingv1.IngressServiceBackend{Name: "router", Port: networkingv1.ServiceBackendPort{Number: 80}}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{
		{Path: path, PathType: new(networkingv1.PathTypeImplementationSpecific), Backend: networkingv1.IngressBackend{Service: router}},
	}}

	ingress := &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{Name: trigger.Name, Annotations: config.Annotations, Labels: map[string]string{
			TriggerNamespaceLabel: trigger.Namespace, TriggerNameLabel: trigger.Name, "functionName": trigger.Spec.Function.Name,
		}},
		Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{rule}},
	}
	if config.TLS != "" {
		ingress.Spec.TLS = []networkingv1.IngressTLS{{Hosts: []string{config.Host}, SecretName: config.TLS}}
	}
	return ingress
}
