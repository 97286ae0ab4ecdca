package fission

import (
	"fmt"
	"strings"
)

// Serving is the way in which a managed namespace gets served.
type Serving string

// The ways.
const (
	// ByShards runs a stock Fission process for each namespace.
	ByShards Serving = "shards"
	// ByTenants keeps a FissionTenant, which Fission's own controller acts on.
	ByTenants Serving = "tenants"
	// ByHost only provisions, for a build that watches namespaces itself.
	ByHost Serving = "host"
	// NotServed passes static traffic through and says why it does no more.
	NotServed Serving = "none"
)

// TenancyModeEnv is set on the pods of Fission 1.27.
const TenancyModeEnv = "FISSION_TENANCY_MODE"

// ServingFor picks the way for a version of Fission. With NotServed it gives the cause and the cure.
func ServingFor(version, tenancyMode string) (Serving, string) {
	switch strings.TrimPrefix(version, "v") {
	case "1.22.0":
		return ByShards, ""
	case "1.27.0":
		if tenancyMode == "dynamic" {
			return ByTenants, ""
		}
		return NotServed, "Fission 1.27.0 serves managed namespaces only with dynamic tenancy: set tenancy.mode=dynamic in Fission's Helm values"
	case "":
		return NotServed, "Fission's version could not be read from its binary: set fissionVersion in nswatcher's Helm values"
	default:
		return NotServed, fmt.Sprintf("Fission %s is not supported, so only static namespaces are served: use 1.22.0, or 1.27.0 with tenancy.mode=dynamic", version)
	}
}
