package fission

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"
)

// PoolExecutor is the executor type whose pods are borrowed for each call.
const PoolExecutor = "poolmgr"

// FunctionPath is the prefix of the URL path at which time, watch and message queue triggers call a function.
const FunctionPath = "/fission-function/"

// WholeFunction keeps all of a Function's spec, because a router hands it on to the executor.
type WholeFunction = Object[json.RawMessage]

// WholeFunctions is the kind of a WholeFunction.
var WholeFunctions = Kind[json.RawMessage](Functions)

// InvocationSpec is what a router reads of a Function.
type InvocationSpec struct {
	FunctionSpec
	TimeoutSeconds int  `json:"functionTimeout"`
	RequestsPerPod int  `json:"requestsPerPod"`
	OnceOnly       bool `json:"onceOnly"`
	Environment    struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"environment"`
}

// InvocationOf reads a Function's spec.
func InvocationOf(function *WholeFunction) (InvocationSpec, error) {
	var spec InvocationSpec
	if err := json.Unmarshal(function.Spec, &spec); err != nil {
		return spec, fmt.Errorf("reading Function %s: %w", function.Name, err)
	}
	return spec, nil
}

// CallTimeout is how long one call may take.
func (s InvocationSpec) CallTimeout() time.Duration {
	return cmp.Or(time.Duration(s.TimeoutSeconds)*time.Second, time.Minute)
}

// IsPooled reports whether the function's address is a pod's, and not a Service's.
func (f FunctionSpec) IsPooled() bool { return f.Invoke.Execution.ExecutorType == PoolExecutor }

// PathOfFunction returns the URL path that calls a function directly. Fission leaves the namespace "default" out of it.
func PathOfFunction(namespace, name string) string {
	if namespace == "default" {
		return FunctionPath + name
	}
	return FunctionPath + namespace + "/" + name
}

// Path is the template that Fission routes by: a prefix overrides the relative URL.
func (s HTTPTriggerSpec) Path() string {
	if s.Prefix != "" {
		return s.Prefix
	}
	return s.RelativeURL
}

// The types of a FunctionReference.
const (
	ByName    = "name"
	ByWeights = "function-weights"
)
