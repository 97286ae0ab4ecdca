package injection

import (
	"regexp"
	"slices"
	"strings"

	"nswatcher/internal/api/names"
)

const inValues = " in nswatcher's Helm values"

// resourceFixes pairs the messages of ResourceQuota and LimitRange with the values that satisfy them.
var resourceFixes = []struct {
	message *regexp.Regexp
	value   string
}{
	{regexp.MustCompile(`((?:limits|requests)\.\S+) for: ` + names.Product), "sidecar.resources.$1"},
	{regexp.MustCompile(`maximum (\S+) usage per Container is ([^\s,]+),`), "sidecar.resources.limits.$1=$2"},
	{regexp.MustCompile(`minimum (\S+) usage per Container is ([^\s,]+),`), "sidecar.resources.requests.$1=$2"},
	{regexp.MustCompile(`maximum (\S+) usage per Pod`), "a lower sidecar.resources.limits.$1"},
	{regexp.MustCompile(`(\S+) max limit to request ratio`), "sidecar.resources.requests.$1 nearer to sidecar.resources.limits.$1"},
	{regexp.MustCompile(`must be less than or equal to (\S+) limit`), "sidecar.resources.limits.$1"},
}

// Fix describes the change that would let the pod be admitted.
func (r Refusal) Fix() string {
	var values []string
	for _, fix := range resourceFixes {
		for _, match := range fix.message.FindAllString(r.Cause, -1) {
			values = append(values, fix.message.ReplaceAllString(match, fix.value))
		}
	}
	slices.Sort(values)
	switch {
	case strings.Contains(r.Cause, `failed calling webhook "inject.`+names.Product):
		return "let the API server reach port 9443 of the injector's pods: open it in your firewall and your mesh, and keep networkPolicy.enabled=true" + inValues
	case strings.Contains(r.Cause, "exceeded quota"):
		return "raise that ResourceQuota, which needs room for one more pod in a rollout, or lower sidecar.resources" + inValues
	case r.StockToo:
		return "change that rule or Fission's own Helm values, because the pod is refused without the sidecar too"
	case len(values) > 0:
		return "set " + strings.Join(slices.Compact(values), " and ") + inValues
	default:
		return "exempt the containers nswatcher and nswatcher-copy from that rule, or meet it with image.registry or sidecar.resources" + inValues
	}
}
