// Package fission describes the parts of Fission that nswatcher reads, without importing Fission's code:
// its components, custom resources, flags, environment variables and supported versions.
// Most other packages use it. It reads Fission's objects through client-go and internal/mirror.
package fission

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Object is a Fission object with only the fields in Spec. Never write one back, because the other fields would be lost.
type Object[Spec any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec     `json:"spec"`
	Status            Progress `json:"status,omitzero"`
}

// Progress is the status of a Package or a CanaryConfig. Other kinds have none.
type Progress struct {
	Build    string `json:"buildstatus,omitempty"`
	BuildLog string `json:"buildlog,omitempty"`
	Canary   string `json:"status,omitempty"`
}

// DeepCopyObject does not copy the maps and slices inside Spec, so callers must not change them.
func (o *Object[Spec]) DeepCopyObject() runtime.Object {
	return &Object[Spec]{TypeMeta: o.TypeMeta, ObjectMeta: *o.DeepCopy(), Spec: o.Spec, Status: o.Status}
}

// List is a list of Objects.
type List[Spec any] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Object[Spec] `json:"items"`
}

// DeepCopyObject copies each item as Object.DeepCopyObject does.
func (l *List[Spec]) DeepCopyObject() runtime.Object {
	list := &List[Spec]{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: make([]Object[Spec], len(l.Items))}
	for i, item := range l.Items {
		item.ObjectMeta = *item.DeepCopy()
		list.Items[i] = item
	}
	return list
}

// HTTPTrigger is a route to a function.
type HTTPTrigger = Object[HTTPTriggerSpec]

// Function is a Fission Function with the fields in FunctionSpec.
type Function = Object[FunctionSpec]

// Environment is the image that functions run in.
type Environment = Object[EnvironmentSpec]

// The kinds that more than one package reads.
var (
	HTTPTriggers = Kind[HTTPTriggerSpec]{Name: "HTTPTrigger", Resource: "httptriggers"}
	Functions    = Kind[FunctionSpec]{Name: "Function", Resource: "functions"}
	Environments = Kind[EnvironmentSpec]{Name: "Environment", Resource: "environments"}
	// PackageNames reads nothing of a Package's spec, which may hold a tenant's code.
	PackageNames = Kind[struct{}]{Name: "Package", Resource: "packages"}
)

// HTTPTriggerSpec is the whole of a trigger's spec.
type HTTPTriggerSpec struct {
	Host          string            `json:"host"`
	RelativeURL   string            `json:"relativeurl"`
	Prefix        string            `json:"prefix,omitempty"`
	KeepPrefix    bool              `json:"keepPrefix,omitempty"`
	Method        string            `json:"method"`
	Methods       []string          `json:"methods,omitempty"`
	Function      FunctionReference `json:"functionref"`
	CreateIngress bool              `json:"createingress"`
	Ingress       IngressConfig     `json:"ingressconfig"`
	// Route exists from Fission 1.27 on, and wins over CreateIngress and Ingress.
	Route *RouteConfig `json:"routeConfig,omitempty"`
}

// RouteConfig says how a trigger is exposed outside the cluster.
type RouteConfig struct {
	Provider    string            `json:"provider"`
	Hostnames   []string          `json:"hostnames,omitempty"`
	Path        string            `json:"path,omitempty"`
	TLS         string            `json:"tls,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// FunctionReference names one function, or several by weight.
type FunctionReference struct {
	Type    string         `json:"type"`
	Name    string         `json:"name"`
	Weights map[string]int `json:"functionweights"`
}

// IngressConfig configures the Ingress of a trigger.
type IngressConfig struct {
	Path        string            `json:"path"`
	Host        string            `json:"host"`
	TLS         string            `json:"tls"`
	Annotations map[string]string `json:"annotations"`
}
