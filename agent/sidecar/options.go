package sidecar

import (
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

// Pod is the pod that the sidecar is in. Its namespace is Fission's.
type Pod struct{ Name, Namespace, UID, IP string }

// FissionContainer describes the container that runs in the same pod as the sidecar.
type FissionContainer struct {
	Command []string
	Env     []string
	Version string
}

// Getenv reads the Fission container's environment.
func (c FissionContainer) Getenv(name string) string {
	for _, variable := range slices.Backward(c.Env) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

// Options is the sidecar's configuration at startup.
type Options struct {
	Component fission.Component
	// Settings are the settings at startup. Sidecar.Live has the current ones.
	Settings settings.Settings
	Pod      Pod
	Fission  FissionContainer
	Serving  fission.Serving
	// Unsupported says why Serving is NotServed, and how to fix that.
	Unsupported string
	// IsStandby is set in a pod that competes for the executor's Lease, and has no Fission container.
	IsStandby bool
	Config    *rest.Config
	// Dir is where the sidecar may write.
	Dir string
	// MemoryLimit is that of the sidecar's container, or zero if it is not known.
	MemoryLimit int64
}
