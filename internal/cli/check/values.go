package check

import (
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/api/names"
	"nswatcher/internal/injection"
	"nswatcher/internal/settings"
	"nswatcher/internal/version"
)

// helmValues is the part of the chart's values that decides what an injected pod looks like.
type helmValues struct {
	settings.Settings
	Image struct {
		Registry   string            `json:"registry"`
		Repository string            `json:"repository"`
		Tag        string            `json:"tag"`
		Digest     string            `json:"digest"`
		PullPolicy corev1.PullPolicy `json:"pullPolicy"`
	} `json:"image"`
	PullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	Sidecar     struct {
		Resources          corev1.ResourceRequirements            `json:"resources"`
		ComponentResources map[string]corev1.ResourceRequirements `json:"componentResources"`
	} `json:"sidecar"`
}

// plannedInjection returns what the chart would inject with a file of Helm values. An empty path means the chart's defaults.
func plannedInjection(path string) (injection.Config, error) {
	values := helmValues{Settings: settings.Default()}
	values.Image.Repository, values.Image.PullPolicy = names.Product, corev1.PullIfNotPresent
	if path != "" {
		document, err := os.ReadFile(path)
		if err != nil {
			return injection.Config{}, err
		}
		if err := yaml.Unmarshal(document, &values); err != nil {
			return injection.Config{}, fmt.Errorf("%s must hold Helm values for nswatcher's chart: %w", path, err)
		}
	}
	return injection.Config{
		Image: values.image(), PullPolicy: values.Image.PullPolicy, PullSecrets: values.PullSecrets,
		Resources: values.Sidecar.Resources, ComponentResources: values.Sidecar.ComponentResources, Settings: values.Settings,
	}, nil
}

func (v helmValues) image() string {
	name := strings.TrimPrefix(strings.TrimSuffix(v.Image.Registry, "/")+"/"+v.Image.Repository, "/")
	switch {
	case v.Image.Digest != "":
		return name + "@" + v.Image.Digest
	case v.Image.Tag != "":
		return name + ":" + v.Image.Tag
	default:
		return name + ":" + version.Version
	}
}
