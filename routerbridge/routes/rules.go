package routes

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

// Annotations on a Namespace that adjust its confinement.
const (
	// ConfineAnnotation, "true" or "false", overrides the chart's routes.confine.
	ConfineAnnotation = names.AnnotationPrefix + "confine"
	// HostsAnnotation lists, with commas, the hosts that are the namespace's alone, and that it may claim when confined. *.example.com covers subdomains.
	HostsAnnotation = names.AnnotationPrefix + "hosts"
)

// Fission's own paths.
const (
	HealthPath  = "/router-healthz"
	VersionPath = "/_version"
)

// unclaimedPath is matched only by catch-all triggers, and those are refused unless they have a host.
const unclaimedPath = HealthPath + "/nswatcher/-/-/-/-/-/-/-/-/-/-/-/-/-/-"

// maxPathBytes limits how much one tenant's patterns can slow down all requests.
const maxPathBytes = 1024

// Rules holds the routing settings that apply to all namespaces.
type Rules struct {
	Routes settings.Routes
	// LoginPath is the path of Fission's login endpoint. It is empty if authentication is off.
	LoginPath string
}

func (r Rules) isOwnPath(path string) bool {
	return path == HealthPath || path == VersionPath || (path == r.LoginPath && path != "")
}

// Verdict says whether a managed namespace's trigger is served.
type Verdict struct {
	Trigger *fission.HTTPTrigger
	// Reason is empty if the trigger gets all the requests that it matches.
	Reason string
	// Message gives the cause and the fix. It reveals nothing about any other namespace.
	Message string
}

// IsRefusal reports whether the trigger is not served at all.
func (v Verdict) IsRefusal() bool { return v.Reason != "" && v.Reason != reasons.RouteOverlap }

// refusal is why a trigger has no route. The zero value means that it is not refused.
type refusal struct{ reason, message string }

func refuse(reason, format string, values ...any) refusal {
	return refusal{reason, fmt.Sprintf(format, values...)}
}

// validate checks and compiles one managed trigger. It does not look for conflicts with other triggers.
func (r Rules) validate(trigger *fission.HTTPTrigger, limits confinement) ([]*route, refusal) {
	spec := trigger.Spec
	template := spec.Path()
	if problem := validateFields(spec); problem != "" {
		return nil, refusal{reasons.InvalidRoute, problem}
	}
	routes, err := compileRoutes(trigger)
	switch {
	case err != nil:
		return nil, refuse(reasons.InvalidRoute, "The path %q is refused: %v.", template, err)
	case r.isOwnPath(template) || strings.HasPrefix(template+"/", fission.FunctionPath):
		return nil, refuse(reasons.ReservedPath, "The path %q belongs to Fission's router: choose another.", template)
	case spec.Host == "" && routes[0].matches(unclaimedPath):
		return nil, refuse(reasons.RouteTooBroad, "The path %q with no host would take every namespace's requests: set a host, or start the path with a fixed segment such as /%s/.",
			template, trigger.Namespace)
	}
	if problem := limits.validate(trigger); problem != "" {
		return nil, refusal{reasons.RouteOutsideConfinement, problem}
	}
	return routes, refusal{}
}

func validateFields(spec fission.HTTPTriggerSpec) string {
	weights := slices.Collect(maps.Values(spec.Function.Weights))
	switch {
	case spec.Path() == "":
		return "The trigger has no path: set relativeurl or prefix."
	case len(spec.Path()) > maxPathBytes:
		return fmt.Sprintf("The path is longer than %d bytes: shorten it.", maxPathBytes)
	case len(methodsOf(spec)) == 0:
		return "The trigger allows no method, so it matches nothing: set methods."
	case strings.ContainsAny(spec.Host, "{}"):
		return fmt.Sprintf("The host %q is a template: name one host.", spec.Host)
	case spec.Function.Type != fission.ByName && spec.Function.Type != fission.ByWeights:
		return fmt.Sprintf("The function reference has the type %q: use %s or %s.", spec.Function.Type, fission.ByName, fission.ByWeights)
	case spec.Function.Type == fission.ByWeights && (len(weights) == 0 || slices.Min(weights) < 0):
		return "The function weights are missing or negative: give each function a weight of 0 or more."
	}
	return ""
}

func functionsOf(trigger *fission.HTTPTrigger) []string {
	if reference := trigger.Spec.Function; reference.Type == fission.ByWeights {
		return slices.Sorted(maps.Keys(reference.Weights))
	}
	return []string{trigger.Spec.Function.Name}
}

// confinement limits a namespace to the paths below its own name, and to listed hosts.
type confinement struct {
	on    bool
	hosts string
}

func (r Rules) confinementOf(annotations map[string]string) confinement {
	// Any value other than "false" confines, so that a typo fails safe.
	value, isSet := annotations[ConfineAnnotation]
	return confinement{on: value != "false" && (isSet || r.Routes.Confine), hosts: annotations[HostsAnnotation]}
}

func (c confinement) validate(trigger *fission.HTTPTrigger) string {
	if !c.on {
		return ""
	}
	spec := trigger.Spec
	if problem := c.validateClaim(trigger.Namespace, "trigger", spec.Host, spec.Path()); problem != "" || (!spec.CreateIngress && spec.Route == nil) {
		return problem
	}
	hosts, path := exposure(trigger)
	// Fission asks for TLS for this host even where it routes another.
	if spec.Ingress.Host != "" && spec.Ingress.Host != anyHost {
		hosts = append(hosts, spec.Ingress.Host)
	}
	for _, host := range hosts {
		if host == anyHost {
			host = ""
		}
		if host == "" && strings.Contains(path, "|") {
			return "This namespace is confined, and an Ingress path with | could reach outside it: remove the alternatives."
		}
		if problem := c.validateClaim(trigger.Namespace, "Ingress", host, path); problem != "" {
			return problem
		}
	}
	return ""
}

const anyHost = "*"

// exposure returns the hosts and the path of a trigger's Ingress or HTTPRoute.
func exposure(trigger *fission.HTTPTrigger) (hosts []string, path string) {
	route := trigger.Spec.Route
	if trigger.Spec.WantsIngress() {
		rule := fission.IngressOf(trigger).Spec.Rules[0]
		hosts, path = []string{rule.Host}, rule.HTTP.Paths[0].Path
	} else {
		hosts, path = []string{anyHost}, cmp.Or(route.Path, "/")
	}
	if route != nil && len(route.Hostnames) > 0 {
		hosts = slices.Clone(route.Hostnames)
	}
	return hosts, path
}

func (c confinement) validateClaim(namespace, claimant, host, path string) string {
	switch {
	case host != "" && !c.lists(host):
		return fmt.Sprintf("This namespace is confined, and the %s's host %q is not listed: have it added to the namespace's annotation %s.", claimant, host, HostsAnnotation)
	case host == "" && !strings.HasPrefix(path+"/", "/"+namespace+"/"):
		return fmt.Sprintf("This namespace is confined, and the %s's path %q is outside /%s/: move it there, or use a host from the namespace's annotation %s.", claimant, path, namespace, HostsAnnotation)
	}
	return ""
}

// listed yields the hosts of the annotation.
func (c confinement) listed() iter.Seq[string] {
	return func(yield func(string) bool) {
		for host := range strings.SplitSeq(c.hosts, ",") {
			if name := hostName(host); name != "" && !yield(name) {
				return
			}
		}
	}
}

func (c confinement) lists(host string) bool {
	host = hostName(host)
	for listed := range c.listed() {
		if listed == host || (strings.HasPrefix(listed, "*.") && strings.HasSuffix(host, listed[1:])) {
			return true
		}
	}
	return false
}
