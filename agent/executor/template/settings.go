// Package template turns Environments and Functions into the Deployments, Services and autoscalers that Fission's own
// executor would make for them. It does no I/O, and never changes its inputs. docs/reference/functions.md lists the
// intended differences, and a differential test against stock Fission holds the rest.
package template

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"
)

// PatchFile is where Fission's chart puts its value runtimePodSpec.
const PatchFile = "/etc/fission/runtime-podspec-patch.yaml"

// Settings are those of Fission's executor container.
type Settings struct {
	fetcher           corev1.Container
	runtimePullPolicy corev1.PullPolicy
	ownerReferences   bool
	patch             *corev1.PodSpec
}

// ReadSettings takes the container's environment, and the content of PatchFile if there is one. Like Fission, it leaves
// out a value that it cannot read, and the error then says which.
func ReadSettings(environment []string, patch []byte) (Settings, error) {
	values := map[string]string{}
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	noOwners, _ := strconv.ParseBool(values["DISABLE_OWNER_REFERENCES"])
	s := Settings{runtimePullPolicy: pullPolicy(values["RUNTIME_IMAGE_PULL_POLICY"]), ownerReferences: !noOwners, fetcher: corev1.Container{
		Image:           cmp.Or(values["FETCHER_IMAGE"], "ghcr.io/fission/fetcher"),
		ImagePullPolicy: pullPolicy(values["FETCHER_IMAGE_PULL_POLICY"]),
	}}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if strings.HasPrefix(name, "OTEL_") {
			s.fetcher.Env = append(s.fetcher.Env, corev1.EnvVar{Name: name, Value: values[name]})
		}
	}
	var errs []error
	quantities := func(cpu, memory string) corev1.ResourceList {
		list := corev1.ResourceList{}
		for resourceName, variable := range map[corev1.ResourceName]string{corev1.ResourceCPU: cpu, corev1.ResourceMemory: memory} {
			if quantity, err := resource.ParseQuantity(values[variable]); err == nil {
				list[resourceName] = quantity
			} else if values[variable] != "" {
				errs = append(errs, fmt.Errorf("reading %s: %w", variable, err))
			}
		}
		return list
	}
	s.fetcher.Resources = corev1.ResourceRequirements{Requests: quantities("FETCHER_MINCPU", "FETCHER_MINMEM"), Limits: quantities("FETCHER_MAXCPU", "FETCHER_MAXMEM")}
	if err := yaml.UnmarshalStrict(patch, &s.patch); err != nil {
		s.patch, errs = nil, append(errs, fmt.Errorf("reading Fission's value runtimePodSpec: %w", err))
	}
	return s, errors.Join(errs...)
}

func pullPolicy(text string) corev1.PullPolicy {
	if policy := corev1.PullPolicy(text); policy == corev1.PullAlways || policy == corev1.PullNever {
		return policy
	}
	return corev1.PullIfNotPresent
}
