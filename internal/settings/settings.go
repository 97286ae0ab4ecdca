// Package settings parses and validates the chart values that reach nswatcher through its ConfigMap, and the
// Namespace annotations that override them. The injector and the sidecars follow changes through Live.
// The commands read the ConfigMap once, with Read.
package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

// ConfigMapKey is the key of the settings in the ConfigMap named names.Product.
const ConfigMapKey = "settings.json"

// Mode says whether nswatcher serves managed namespaces or only provisions them.
type Mode string

// The modes.
const (
	// Auto serves namespaces in the way that the installed Fission needs.
	Auto Mode = "auto"
	// ProvisionOnly is for a build of Fission that watches namespaces itself.
	ProvisionOnly Mode = "provision-only"
)

// Settings mirrors the chart values of the same names.
type Settings struct {
	Mode Mode `json:"mode"`
	// Selector is one or more key=value terms, joined by commas.
	Selector            string   `json:"selector"`
	ProtectedNamespaces []string `json:"protectedNamespaces,omitempty"`
	Workers             int      `json:"workers"`
	// FissionVersion overrides the version read from Fission's binary.
	FissionVersion string     `json:"fissionVersion,omitempty"`
	LogLevel       slog.Level `json:"logLevel"`
	// Profiling serves Go's profiles on the admin port.
	Profiling     bool          `json:"profiling"`
	Accounts      Accounts      `json:"accounts"`
	Offboarding   Offboarding   `json:"offboarding"`
	Shards        Shards        `json:"shards"`
	Pools         Pools         `json:"pools"`
	Standbys      Standbys      `json:"standbys"`
	Routes        Routes        `json:"routes"`
	Pruner        Pruner        `json:"pruner"`
	Isolation     Isolation     `json:"isolation"`
	Isolate       Isolate       `json:"isolate"`
	NetworkPolicy NetworkPolicy `json:"networkPolicy"`
	// ShardPods is ignored. Settings that earlier releases have stored contain it.
	ShardPods *Standbys `json:"shardPods,omitempty"`
	// Telemetry holds OTEL_* variables that apply only to nswatcher. They override Fission's.
	Telemetry map[string]string `json:"telemetry,omitempty"`
}

// Accounts configures the fetcher's and the builder's ServiceAccounts.
type Accounts struct {
	ImagePullSecrets []string          `json:"imagePullSecrets,omitempty"`
	Annotations      map[string]string `json:"annotations,omitempty"`
}

// Offboarding pauses when at least PauseCount namespaces, and PausePercent of all, are being offboarded at once.
type Offboarding struct {
	GracePeriod  metav1.Duration `json:"gracePeriod"`
	PauseCount   int             `json:"pauseCount"`
	PausePercent int             `json:"pausePercent"`
}

// Shards bounds the Fission processes of one sidecar.
type Shards struct {
	MemoryBudget resource.Quantity `json:"memoryBudget"`
	MemoryCap    resource.Quantity `json:"memoryCap"`
	// SleepAfter is ignored. Settings that earlier releases have stored contain it.
	SleepAfter string `json:"sleepAfter,omitempty"`
}

// Pools governs the pods that wait for a function.
type Pools struct {
	// IdleAfter is the time without a cold start after which a pool goes to zero. Zero means never.
	IdleAfter metav1.Duration `json:"idleAfter"`
}

// Standbys describes the pods that wait for the executor's Lease with their caches loaded.
type Standbys struct {
	Replicas          int32                       `json:"replicas"`
	Resources         corev1.ResourceRequirements `json:"resources"`
	NodeSelector      map[string]string           `json:"nodeSelector,omitempty"`
	Tolerations       []corev1.Toleration         `json:"tolerations,omitempty"`
	PriorityClassName string                      `json:"priorityClassName,omitempty"`
}

// Routes bounds the router bridge. All counts but MaxConnections are for each namespace.
type Routes struct {
	// Engine is ignored. Settings that earlier releases have stored contain it.
	Engine      string `json:"engine,omitempty"`
	MaxTriggers int    `json:"maxTriggers"`
	MaxInFlight int    `json:"maxInFlight"`
	// MaxCallsPerSecond is off when zero.
	MaxCallsPerSecond int             `json:"maxCallsPerSecond,omitempty"`
	MaxConnections    int             `json:"maxConnections"`
	HeaderTimeout     metav1.Duration `json:"headerTimeout"`
	MaxHeld           int             `json:"maxHeld"`
	HoldTimeout       metav1.Duration `json:"holdTimeout"`
	Confine           bool            `json:"confine"`
	DrainDelay        metav1.Duration `json:"drainDelay"`
	DrainTimeout      metav1.Duration `json:"drainTimeout"`
}

// Pruner governs the removal of archives that no Package refers to.
type Pruner struct {
	Enabled bool `json:"enabled"`
	// Interval follows Fission's own when zero.
	Interval    metav1.Duration `json:"interval"`
	GracePeriod metav1.Duration `json:"gracePeriod"`
}

// NetworkPolicy governs the policies that keep other pods from the ports behind the sidecars.
type NetworkPolicy struct {
	Enabled bool `json:"enabled"`
}

// Default equals the chart's default values.
func Default() Settings {
	return Settings{
		Mode:        Auto,
		Selector:    "fission.io/managed=true",
		Workers:     16,
		Offboarding: Offboarding{GracePeriod: duration(5 * time.Minute), PauseCount: 5, PausePercent: 50},
		Shards: Shards{
			MemoryBudget: resource.MustParse("2Gi"),
			MemoryCap:    resource.MustParse("128Mi"),
		},
		Routes: Routes{
			MaxTriggers:    1000,
			MaxInFlight:    4000,
			MaxConnections: 10000,
			HeaderTimeout:  duration(30 * time.Second),
			MaxHeld:        256,
			HoldTimeout:    duration(10 * time.Second),
			DrainDelay:     duration(5 * time.Second),
			DrainTimeout:   duration(time.Minute),
		},
		Pruner:        Pruner{Enabled: true, GracePeriod: duration(time.Hour)},
		Isolation:     StandardIsolation,
		NetworkPolicy: NetworkPolicy{Enabled: true},
	}
}

func duration(d time.Duration) metav1.Duration { return metav1.Duration{Duration: d} }

// Parse merges a JSON or YAML document into the defaults, and rejects unknown keys.
func Parse(document []byte) (Settings, error) {
	s := Default()
	if err := yaml.UnmarshalStrict(document, &s); err != nil {
		return Settings{}, fmt.Errorf("reading nswatcher's settings: %w", err)
	}
	if err := s.validate(); err != nil {
		return Settings{}, fmt.Errorf("nswatcher's settings: %w", err)
	}
	return s, nil
}

// Labels returns the labels that Selector requires of a namespace. The settings must be valid.
func (s Settings) Labels() labels.Set {
	set, _ := labels.ConvertSelectorToLabelsMap(s.Selector)
	return set
}

func (s Settings) validate() error {
	var faults []error
	need := func(ok bool, format string, values ...any) {
		if !ok {
			faults = append(faults, fmt.Errorf(format, values...))
		}
	}
	set, err := labels.ConvertSelectorToLabelsMap(s.Selector)
	need(err == nil && len(set) > 0, "selector %q must be key=value terms joined by commas, such as fission.io/managed=true", s.Selector)
	need(s.Mode == Auto || s.Mode == ProvisionOnly, "mode %q must be %s or %s", s.Mode, Auto, ProvisionOnly)
	need(s.Workers > 0, "workers must be at least 1")
	need(s.Offboarding.GracePeriod.Duration >= 0, "offboarding.gracePeriod must not be negative")
	need(s.Offboarding.PauseCount > 0, "offboarding.pauseCount must be at least 1")
	need(s.Offboarding.PausePercent >= 0 && s.Offboarding.PausePercent <= 100, "offboarding.pausePercent must be from 0 to 100")
	need(s.Shards.MemoryCap.Sign() > 0, "shards.memoryCap must be above zero")
	need(s.Shards.MemoryBudget.Sign() > 0, "shards.memoryBudget must be above zero")
	need(isIdleTime(s.Pools.IdleAfter.Duration), "pools.idleAfter must be at least 1s, or 0s for never")
	need(s.Standbys.Replicas >= 0, "standbys.replicas must not be negative")
	need(s.Routes.MaxTriggers > 0, "routes.maxTriggers must be at least 1")
	need(s.Routes.MaxInFlight > 0, "routes.maxInFlight must be at least 1")
	need(s.Routes.MaxCallsPerSecond >= 0, "routes.maxCallsPerSecond must not be negative: 0 turns the limit off")
	need(s.Routes.MaxConnections > 0, "routes.maxConnections must be at least 1")
	need(s.Routes.HeaderTimeout.Duration > 0, "routes.headerTimeout must be above zero")
	need(s.Routes.MaxHeld > 0, "routes.maxHeld must be at least 1")
	need(s.Routes.HoldTimeout.Duration > 0, "routes.holdTimeout must be above zero")
	need(s.Pruner.Interval.Duration >= 0, "pruner.interval must not be negative")
	need(s.Pruner.GracePeriod.Duration > 0, "pruner.gracePeriod must be above zero, or an upload is deleted before its Package exists")
	need(slices.Contains([]Isolation{NoIsolation, StandardIsolation, StrictIsolation}, s.Isolation), "isolation %q must be none, standard or strict", s.Isolation)
	return errors.Join(faults...)
}

func isIdleTime(d time.Duration) bool { return d == 0 || d >= time.Second }
