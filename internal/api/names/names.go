// Package names holds the labels, annotations, ports and paths that the chart, the injector, the sidecars,
// the commands and users must agree on. They are a public interface and must not change.
package names

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Product is the name of the binary, the sidecar container and the ConfigMap of settings.
const Product = "nswatcher"

// Labels and annotations.
const (
	// ManagedByLabel has the value Product on everything that nswatcher creates.
	ManagedByLabel = "app.kubernetes.io/managed-by"
	// AnnotationPrefix starts each of nswatcher's annotations.
	AnnotationPrefix = "nswatcher.fission.io/"
	// OwnedAnnotation marks an object as ours even after its label is stripped.
	OwnedAnnotation = AnnotationPrefix + "owned"
	// NamespaceUIDAnnotation holds the UID of the namespace that an object was created for, which tells a copy from the original.
	NamespaceUIDAnnotation = AnnotationPrefix + "namespace-uid"
	// OffboardAnnotation, set to OffboardConfirmed on a Namespace, resumes a paused offboarding.
	OffboardAnnotation = AnnotationPrefix + "offboard"
	OffboardConfirmed  = "confirmed"
	// TraceAnnotation carries the trace id on an Event.
	TraceAnnotation = AnnotationPrefix + "trace-id"
)

// ShardLabel is the metric label that names the namespace. Series from the Fission container do not have it.
const ShardLabel = "shard"

// The ServiceAccounts that Fission gives to function pods and builder pods.
const (
	FetcherAccount = "fission-fetcher"
	BuilderAccount = "fission-builder"
)

// Ports inside an injected pod.
const (
	// FissionPort is the target of the router's and the executor's Services.
	FissionPort = 8888
	// MovedRouterPort is where the Fission router listens once the sidecar has taken FissionPort.
	MovedRouterPort = 8887
	// ExecutorPort is where the holder of the executor's Lease takes the routers' streams.
	ExecutorPort = 8890
	// AdminPort serves the sidecar's probes, metrics and list of shards.
	AdminPort = 8891
	// FissionMetricsPort is what Fission's own monitors scrape.
	FissionMetricsPort = 8080
	// MovedMetricsPort is where the Fission container serves metrics once the sidecar has taken FissionMetricsPort.
	MovedMetricsPort = 8892
	// StoragePort is the target of the storage service's Service. Behind the sidecar, Fission listens on MovedStoragePort.
	StoragePort      = 8000
	MovedStoragePort = 8893
	// FilterPort, on loopback, is where the containers of Fission 1.27 reach the API server through the sidecar.
	FilterPort = 8894
)

// Paths on AdminPort.
const (
	LivePath     = "/healthz"
	ReadyPath    = "/readyz"
	MetricsPath  = "/metrics"
	ShardsPath   = "/shards"
	UsagePath    = "/usage"
	SettingsPath = "/settings"
)

// Files in the volume that the init container, the sidecar and the Fission container share.
const (
	SharedDir     = "/nswatcher-shared"
	SharedBinary  = SharedDir + "/nswatcher"
	ControlSocket = SharedDir + "/control.sock"
	// RouterToken, in a volume of the router's sidecar alone, is what that shows to the executor.
	RouterToken = "/nswatcher-token/token" //nolint:gosec // A path, not a credential.
	// SharedKubeconfig leads to FilterPort.
	SharedKubeconfig = SharedDir + "/kubeconfig"
)

// Environment variables that the sidecar gets in addition to the Fission container's.
const (
	SettingsEnv     = "NSWATCHER_SETTINGS"
	PodNameEnv      = "NSWATCHER_POD_NAME"
	PodNamespaceEnv = "NSWATCHER_POD_NAMESPACE"
	PodUIDEnv       = "NSWATCHER_POD_UID"
	PodIPEnv        = "NSWATCHER_POD_IP"
	// MemoryLimitEnv holds the sidecar's own memory limit, in bytes.
	MemoryLimitEnv = "NSWATCHER_MEMORY_LIMIT"
	// FissionPrunerEnv keeps the value that PRUNE_ENABLED had before injection turned it off.
	FissionPrunerEnv = "NSWATCHER_HOST_PRUNER"
)

// TicksLease names the Lease on which the timer's sidecar records which ticks it has sent.
const TicksLease = Product + "-ticks"

// Standbys names the Deployment of the pods that wait for the executor's Lease.
const Standbys = Product + "-standbys"

// StandbyLabels select those pods.
func StandbyLabels() map[string]string {
	return map[string]string{"app.kubernetes.io/name": Product, "app.kubernetes.io/component": "standby"}
}

// IsStandby reports whether a pod with these labels is one of them.
func IsStandby(set map[string]string) bool {
	return labels.SelectorFromSet(StandbyLabels()).Matches(labels.Set(set))
}

// Injector names the injector's Deployment, Service, ServiceAccount, roles, Lease and MutatingWebhookConfiguration.
const Injector = Product + "-injector"

// Sidecar returns the name that a component's sidecar uses in Events and spans, and as its field manager.
func Sidecar(component string) string { return Product + "-" + component }

// WebhookPort is where the injector's pods take the API server's requests.
const WebhookPort = 9443

// InjectorLabels select the injector's pods.
func InjectorLabels() labels.Set {
	return labels.Set{"app.kubernetes.io/name": Product, "app.kubernetes.io/component": "injector"}
}

// IsMarked reports whether an object has nswatcher's label or its annotation.
func IsMarked(object metav1.Object) bool {
	return object.GetLabels()[ManagedByLabel] == Product || object.GetAnnotations()[OwnedAnnotation] == "true"
}
