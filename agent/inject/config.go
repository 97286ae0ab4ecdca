package inject

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/names"
	"nswatcher/internal/settings"
	"nswatcher/internal/version"
)

// ConfigMapKey is where the chart puts a Config in the ConfigMap named names.Product.
const ConfigMapKey = "injection.json"

// The sidecar's own memory, and a shard's growth between two measurements, come on top of the shards' budget.
var (
	defaultHeadroom = resource.MustParse("256Mi")
	leastHeadroom   = resource.MustParse("64Mi")
)

// Config is all that injection depends on, besides the pod.
type Config struct {
	Image       string                        `json:"image"`
	PullPolicy  corev1.PullPolicy             `json:"pullPolicy"`
	PullSecrets []corev1.LocalObjectReference `json:"pullSecrets,omitempty"`
	Resources   corev1.ResourceRequirements   `json:"resources"`
	Settings    settings.Settings             `json:"settings"`
}

// ParseConfig lays a JSON or YAML document over the chart's defaults, and rejects unknown keys.
func ParseConfig(document []byte) (Config, error) {
	c := Config{Image: names.Product + ":" + version.Version, PullPolicy: corev1.PullIfNotPresent, Settings: settings.Default()}
	if err := yaml.UnmarshalStrict(document, &c); err != nil {
		return Config{}, fmt.Errorf("reading the injection's configuration: %w", err)
	}
	if _, err := settings.Parse(mustJSON(c.Settings)); err != nil {
		return Config{}, err
	}
	if c.Image == "" {
		return Config{}, errors.New("the injection's image is empty: name nswatcher's image")
	}
	if c.Resources.Requests == nil {
		c.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("48Mi")}
	}
	return c, c.fitMemoryLimit()
}

func (c *Config) fitMemoryLimit() error {
	budget := c.Settings.Shards.MemoryBudget
	if c.Resources.Limits == nil {
		c.Resources.Limits = corev1.ResourceList{}
	}
	limit, given := c.Resources.Limits[corev1.ResourceMemory]
	if !given {
		limit = sum(budget, defaultHeadroom)
		if request := c.Resources.Requests.Memory(); request.Cmp(limit) > 0 {
			limit = *request
		}
		c.Resources.Limits[corev1.ResourceMemory] = limit
	}
	if least := sum(budget, leastHeadroom); limit.Cmp(least) < 0 {
		return fmt.Errorf("sidecar.resources.limits.memory is %s, so the kernel would kill the sidecar before shards.memoryBudget (%s) is used: "+
			"raise it to %s, leave it unset, or lower the budget", &limit, &budget, &least)
	}
	return nil
}

func sum(a, b resource.Quantity) resource.Quantity {
	total := a.DeepCopy()
	total.Add(b)
	return total
}

// Fingerprint changes whenever the Config does. Injected pods carry it.
func (c Config) Fingerprint() string {
	digest := sha256.Sum256(mustJSON(c))
	return hex.EncodeToString(digest[:8])
}

// mustJSON is for types of our own and of Kubernetes, which always encode.
func mustJSON[T any](value T) []byte {
	encoded, err := json.Marshal(value)
	utilruntime.Must(err)
	return encoded
}
