package injection

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
	"nswatcher/internal/version"
)

// ConfigMapKey is where the chart puts a Config in the ConfigMap named names.Product.
const ConfigMapKey = "injection.json"

// Config is all that injection depends on, besides the pod.
type Config struct {
	Image       string                        `json:"image"`
	PullPolicy  corev1.PullPolicy             `json:"pullPolicy"`
	PullSecrets []corev1.LocalObjectReference `json:"pullSecrets,omitempty"`
	Resources   corev1.ResourceRequirements   `json:"resources"`
	// ComponentResources overrides Resources for the components that it names.
	ComponentResources map[string]corev1.ResourceRequirements `json:"componentResources,omitempty"`
	Settings           settings.Settings                      `json:"settings"`
}

// ParseConfig merges a JSON or YAML document into the chart's defaults, and rejects unknown keys.
func ParseConfig(document []byte) (Config, error) {
	c := Config{Image: names.Product + ":" + version.Version, PullPolicy: corev1.PullIfNotPresent, Settings: settings.Default()}
	if err := yaml.UnmarshalStrict(document, &c); err != nil {
		return Config{}, fmt.Errorf("reading the injection configuration: %w", err)
	}
	if _, err := settings.Parse(mustJSON(c.Settings)); err != nil {
		return Config{}, err
	}
	if c.Image == "" {
		return Config{}, errors.New("the image is empty in the injection configuration: set it to nswatcher's image")
	}
	return c, c.validateResources()
}

// Fingerprint changes whenever the Config does. Injected pods carry it.
func (c Config) Fingerprint() string {
	digest := sha256.Sum256(mustJSON(c))
	return hex.EncodeToString(digest[:8])
}

// ShapeOf hashes the parts of the Config that only take effect in a new pod of the component (its "shape").
// Running pods read all other settings from the ConfigMap.
func (c Config) ShapeOf(component fission.Component) string {
	shaping := settings.Settings{}.WithShapeOf(c.Settings)
	if component != fission.Router {
		shaping.Routes = settings.Routes{}
	}
	return Config{Image: c.Image, PullPolicy: c.PullPolicy, PullSecrets: c.PullSecrets, Resources: c.resourcesOf(component), Settings: shaping}.Fingerprint()
}

// mustJSON is for types of our own and of Kubernetes, which always encode.
func mustJSON[T any](value T) []byte {
	encoded, err := json.Marshal(value)
	utilruntime.Must(err)
	return encoded
}
