package fission

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// Serving is the serving mode: the way in which managed namespaces are served.
type Serving string

// The serving modes.
const (
	// BySidecars runs function pods from the executor's sidecar, and a stock Fission process for each namespace's builds and triggers.
	BySidecars Serving = "shards"
	// ByTenants keeps a FissionTenant, which Fission's own controller acts on.
	ByTenants Serving = "tenants"
	// ProvisionOnly only provisions RBAC, for a build of Fission that watches namespaces itself.
	ProvisionOnly Serving = "host"
	// NotServed serves no managed namespace and reports why. Traffic for static namespaces still passes through.
	NotServed Serving = "none"
)

// TenancyModeEnv is set on the pods of Fission 1.27 and later.
const TenancyModeEnv = "FISSION_TENANCY_MODE"

// TenantResource is the resource of the kind FissionTenant.
const TenantResource = "fissiontenants"

var (
	firstWithShards  = version.MustParseSemantic("1.20.5")
	firstUnsupported = version.MustParseSemantic("1.23.0")
	firstWithTenants = version.MustParseSemantic("1.27.0")
)

// ServingFor picks the serving mode for a version of Fission. With NotServed, the note gives the cause and the fix.
// With any other mode, a note means that the version is accepted but has not been tested.
func ServingFor(text, tenancyMode string) (_ Serving, note string) {
	if text == "" {
		return NotServed, "Fission's version could not be read from its binary: set fissionVersion in nswatcher's Helm values"
	}
	v, err := version.ParseSemantic(text)
	switch {
	case err != nil:
		return NotServed, fmt.Sprintf("Fission's version %q is not of the form 1.22.0: set fissionVersion in nswatcher's Helm values", text)
	case v.PreRelease() != "" || v.BuildMetadata() != "":
		return NotServed, fmt.Sprintf("Fission %s has a suffix, so it may be a fork: if it watches namespaces itself, set mode=provision-only in nswatcher's Helm values; "+
			"if it does not, keep mode=auto and set fissionVersion=%d.%d.%d", text, v.Major(), v.Minor(), v.Patch())
	case v.AtLeast(firstWithShards) && v.LessThan(firstUnsupported):
		if v.Minor() == 21 {
			note = fmt.Sprintf("nswatcher has not been run with Fission %s, which lies between the tested versions 1.20 and 1.22", text)
		}
		return BySidecars, note
	case v.LessThan(firstWithTenants) || v.Major() != firstWithTenants.Major():
		return NotServed, fmt.Sprintf("Fission %s is not supported, so only static namespaces are served: use 1.20.5 to 1.22, or 1.27 or later with tenancy.mode=dynamic", text)
	case tenancyMode != "dynamic":
		return NotServed, fmt.Sprintf("Fission %s serves managed namespaces only with dynamic tenancy: set tenancy.mode=dynamic in Fission's Helm values", text)
	case v.Minor() > firstWithTenants.Minor():
		return ByTenants, fmt.Sprintf("nswatcher has not been tested with Fission %s, and treats it like 1.27", text)
	default:
		return ByTenants, ""
	}
}

// HasTenantController reports whether Fission runs its tenant controller, in which case its own router serves all namespaces.
func (env Getenv) HasTenantController() bool {
	return env(TenancyModeEnv) == "dynamic" || env(TenancyModeEnv) == "cluster"
}
