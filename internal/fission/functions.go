package fission

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
)

// The executor types.
const (
	// PoolExecutor loads a function into a pod from its Environment's pool.
	PoolExecutor = "poolmgr"
	// DeploymentExecutor and ContainerExecutor give a function a Deployment and a Service.
	DeploymentExecutor = "newdeploy"
	ContainerExecutor  = "container"
)

// MaxSpecBytes bounds what one Function or Environment can make a sidecar hold.
const MaxSpecBytes = 128 << 10

// FunctionSpec is the whole of a Function's spec.
type FunctionSpec struct {
	Environment Reference `json:"environment"`
	Package     struct {
		Reference  PackageReference `json:"packageref"`
		EntryPoint string           `json:"functionName"`
	} `json:"package"`
	Secrets    []Reference                 `json:"secrets"`
	ConfigMaps []Reference                 `json:"configmaps"`
	Resources  corev1.ResourceRequirements `json:"resources"`
	Invoke     struct {
		Execution Execution `json:"ExecutionStrategy"`
	} `json:"InvokeStrategy"`
	TimeoutSeconds     int             `json:"functionTimeout"`
	IdleTimeoutSeconds *int            `json:"idletimeout"`
	Concurrency        int             `json:"concurrency"`
	RequestsPerPod     int             `json:"requestsPerPod"`
	OnceOnly           bool            `json:"onceOnly"`
	RetainPods         int             `json:"retainPods"`
	PodSpec            *corev1.PodSpec `json:"podspec"`

	// Unreadable says why the other fields are missing.
	Unreadable string `json:"-"`
}

// PackageReference is how a Function names its Package.
type PackageReference struct {
	Reference
	ResourceVersion string `json:"resourceversion"`
}

// Execution says how a function is run and scaled.
type Execution struct {
	ExecutorType          string                                         `json:"ExecutorType"`
	MinScale              int32                                          `json:"MinScale"`
	MaxScale              int32                                          `json:"MaxScale"`
	TargetCPUPercent      int32                                          `json:"TargetCPUPercent"`
	SpecializationTimeout int                                            `json:"SpecializationTimeout"`
	Metrics               []autoscalingv2.MetricSpec                     `json:"hpaMetrics"`
	Behavior              *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"hpaBehavior"`
}

// UnmarshalJSON never fails, because one tenant's object must not break the list of all.
func (f *FunctionSpec) UnmarshalJSON(data []byte) error {
	type fields FunctionSpec
	if why := decodeSpec(data, (*fields)(f)); why != "" {
		*f = FunctionSpec{Unreadable: why}
	}
	return nil
}

func decodeSpec[Spec any](data []byte, into *Spec) (whyNot string) {
	if len(data) > MaxSpecBytes {
		return fmt.Sprintf("its spec is over the limit of %d KiB", MaxSpecBytes>>10)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return "its spec cannot be read: " + err.Error()
	}
	return ""
}

// IsPooled reports whether the function's address is a pod's, and not a Service's.
func (f *FunctionSpec) IsPooled() bool {
	kind := f.Invoke.Execution.ExecutorType
	return kind != DeploymentExecutor && kind != ContainerExecutor
}

// CallTimeout is how long one call may take.
func (f *FunctionSpec) CallTimeout() time.Duration {
	if f.TimeoutSeconds <= 0 {
		return time.Minute
	}
	return seconds(f.TimeoutSeconds)
}

// IdleTimeout is how long after its last call a pod is kept.
func (f *FunctionSpec) IdleTimeout() time.Duration {
	switch {
	case f.IdleTimeoutSeconds != nil:
		return max(seconds(*f.IdleTimeoutSeconds), 5*time.Second)
	case f.Invoke.Execution.ExecutorType == ContainerExecutor:
		return time.Minute
	default:
		return 2 * time.Minute
	}
}

// SpecializationTimeout is how long a pod may take to load the function.
func (f *FunctionSpec) SpecializationTimeout() time.Duration {
	return max(seconds(f.Invoke.Execution.SpecializationTimeout), 2*time.Minute)
}

// MaxPods is the limit that concurrency sets.
func (f *FunctionSpec) MaxPods() int {
	if f.Concurrency <= 0 {
		return 500
	}
	return f.Concurrency
}

func seconds(count int) time.Duration {
	return time.Duration(min(max(count, 0), math.MaxInt32)) * time.Second
}

// EnvironmentSpec is the whole of an Environment's spec, apart from the builder's details.
type EnvironmentSpec struct {
	Version int `json:"version"`
	Runtime struct {
		Image     string            `json:"image"`
		Container *corev1.Container `json:"container"`
		PodSpec   *corev1.PodSpec   `json:"podspec"`
	} `json:"runtime"`
	Builder struct {
		Image string `json:"image"`
	} `json:"builder"`
	FunctionsPerContainer string                      `json:"allowedFunctionsPerContainer"`
	Resources             corev1.ResourceRequirements `json:"resources"`
	PoolSize              int32                       `json:"poolsize"`
	GracePeriodSeconds    int64                       `json:"terminationGracePeriod"`
	KeepArchive           bool                        `json:"keeparchive"`
	PullSecret            string                      `json:"imagepullsecret"`

	// Unreadable says why the other fields are missing.
	Unreadable string `json:"-"`
}

// UnmarshalJSON never fails, because one tenant's object must not break the list of all.
func (e *EnvironmentSpec) UnmarshalJSON(data []byte) error {
	type fields EnvironmentSpec
	if why := decodeSpec(data, (*fields)(e)); why != "" {
		*e = EnvironmentSpec{Unreadable: why}
	}
	return nil
}

// IsShared reports whether all of the Environment's functions are loaded into one pod.
func (e *EnvironmentSpec) IsShared() bool { return e.FunctionsPerContainer == "infinite" }

// PoolReplicas is the number of pods that wait for a function. Below version 3, Fission ignores the pool size.
func (e *EnvironmentSpec) PoolReplicas() int32 {
	switch {
	case e.IsShared():
		return 1
	case e.Version < 3:
		return 3
	default:
		return max(e.PoolSize, 0)
	}
}

// LongestUsualCall covers a call with Fission's default timeout. A stopping timer waits that long for its last ones.
const LongestUsualCall = 65 * time.Second
