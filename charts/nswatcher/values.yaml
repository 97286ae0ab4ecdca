# Install this chart in Fission's namespace. Most changes reach running pods within seconds.
# Changing a value marked "Replaces pods", or image, imagePullSecrets or sidecar, replaces Fission's pods.

image:
  # Registry host, with any path below it. Empty for an image that was loaded onto the nodes.
  registry: ""
  # Name of the image in the registry.
  repository: nswatcher
  # Tag of the image. Empty means the chart's appVersion.
  tag: ""
  # Digest such as sha256:..., which overrides the tag.
  digest: ""
  # Pull policy of the image.
  pullPolicy: IfNotPresent
# Pull secrets as `- name: NAME`. They are used by nswatcher's pods and added to Fission's.
imagePullSecrets: []

# "auto" serves namespaces as the installed Fission needs. "provision-only" is for a build of Fission that watches namespaces itself. Replaces pods.
mode: auto
# Labels that make a namespace managed: key=value terms joined by commas.
selector: fission.io/managed=true
# Namespaces that are never managed, even when labelled, in addition to kube-* and Fission's own.
protectedNamespaces: []
# Number of namespaces that a sidecar reconciles at the same time.
workers: 16
# Fission's version, such as 1.22.0. Empty means that it is read from Fission's binary. Replaces pods.
fissionVersion: ""
# One of debug, info, warn and error.
logLevel: info
# Serve Go's CPU and memory profiles at /debug/pprof/ on each sidecar's port 8891, to whoever can reach the pod.
profiling: false

accounts:
  # Names of pull secrets for the fetcher's and the builder's ServiceAccounts in each managed namespace.
  imagePullSecrets: []
  # Annotations for those ServiceAccounts, such as a cloud identity.
  annotations: {}

offboarding:
  # Time between removing the label and deleting the namespace's function pods and ServiceAccounts.
  gracePeriod: 5m
  # Offboarding pauses for confirmation when at least this many namespaces lose the label at once and pausePercent is reached.
  pauseCount: 5
  # Percentage of all managed namespaces that must lose the label for that pause.
  pausePercent: 50

shards:
  # Memory for all shards (per-namespace Fission processes for builds, triggers and canaries) of one sidecar.
  # When it is used up, further namespaces wait, and their conditions say why.
  # A value above 2816Mi raises the default memory limit, which replaces pods.
  memoryBudget: 2Gi
  # Memory for one shard. The annotation nswatcher.fission.io/memory-cap overrides it for a namespace.
  memoryCap: 128Mi

pools:
  # Time without a cold start after which an Environment's pool goes to zero, such as 30m. The next call waits for a pod to start.
  # 0s keeps every pool at its poolsize. The annotation nswatcher.fission.io/pool-idle-after overrides it for a namespace.
  idleAfter: 0s

standbys:
  # Number of pods that wait for the executor's Lease, so that cold starts need no new pod when the executor's pod or node is lost.
  replicas: 0
  # Their resources, merged into those of the executor's sidecar. Changing this or a value below replaces these pods.
  resources: {}
  # Their node selector. Empty means the executor's.
  nodeSelector: {}
  # Their tolerations, in addition to the executor's.
  tolerations: []
  # Their priority class. Empty means the executor's.
  priorityClassName: ""

routes:
  # Maximum number of HTTP triggers in one namespace.
  maxTriggers: 1000
  # Maximum concurrent requests per namespace and router pod. Further ones get 429. The annotation nswatcher.fission.io/max-in-flight overrides it.
  maxInFlight: 4000
  # Maximum calls a second per namespace and router pod, or 0 for no limit. Further ones get 429. The annotation nswatcher.fission.io/max-calls-per-second overrides it.
  maxCallsPerSecond: 0
  # Maximum open connections per router pod. Above it, the one that has waited longest for a request is closed.
  maxConnections: 10000
  # Time that a caller has to send its request's header.
  headerTimeout: 30s
  # Requests that may wait for Fission's router container to restart, and calls of one namespace's KEDA connectors that may wait for their function.
  maxHeld: 256
  # Maximum time for which a request waits for Fission's router container.
  holdTimeout: 10s
  # Limit each namespace to paths below /NAME/ and to the hosts listed for it.
  confine: false
  # Time for which a stopping router still accepts requests, while its endpoint is withdrawn. Replaces router pods.
  drainDelay: 5s
  # Maximum time to wait after that for requests in flight. The default is that of a function's timeout. Replaces router pods.
  drainTimeout: 60s

pruner:
  # Remove archives that no Package in any namespace refers to. This replaces Fission's own pruner, whatever Fission's values say.
  enabled: true
  # Time between pruning runs. 0s means Fission's own interval.
  interval: 0s
  # Time for which an archive must be unreferenced before it is removed.
  gracePeriod: 1h

# "standard" keeps tenants from each other's functions, pods and archives, and from the nodes. Static namespaces stay as they are,
# apart from the shared archive store. "strict" also confines routes, refuses other ServiceAccounts, and covers static namespaces. "none" turns all of it off.
isolation: standard
# Turn single isolation features off, or on as under "strict". null follows "isolation".
isolate:
  # Limit each namespace to its own paths and hosts, as routes.confine does.
  routes: null
  # Allow only Fission's components, that namespace's pods and port-forwards to call /fission-function/NAMESPACE/NAME.
  functionPaths: null
  # Refuse Fission objects that ask for a privileged pod, access to the node or another namespace's objects. true also refuses other ServiceAccounts.
  podSpecs: null
  # Block traffic from other namespaces to function pods, builder pods and the executor, with NetworkPolicies.
  network: null
  # Allow listing and deleting archives only through a port-forward.
  archives: null

# OTEL_* variables that apply only to nswatcher. Without them, traces go where Fission's do. Replaces pods.
telemetry: {}

sidecar:
  # Resources of every sidecar, including its shards. They override the per-component defaults in docs/reference/values.md.
  resources: {}
  # Resources of one component's sidecar, such as executor or router. They override sidecar.resources.
  componentResources: {}

injector:
  # Replicas of the injector. While none is ready, no Fission pod can be created.
  replicas: 2
  # Replace Fission's pods when their sidecar is missing or stale. false leaves that to you.
  rollFission: true
  webhook:
    # Inject through a mutating webhook. With false, pass Fission's manifests through `nswatcher inject`.
    enabled: true
    # Seconds for which the API server waits for the webhook.
    timeoutSeconds: 10
    # Lifetime of the webhook's certificate, at least 30s. It is renewed after two thirds of that time.
    certificateLifetime: 2160h
  podDisruptionBudget:
    # Create a PodDisruptionBudget when there is more than one replica.
    enabled: true
    # Replicas that may be evicted at once, as a count or a percentage.
    maxUnavailable: 1
  # Resources of the injector and of the hooks.
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
    limits:
      memory: 256Mi
  # Security context of their pods. They run as the image's user 65532, or as the one that OpenShift assigns.
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
  # Security context of their containers.
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
  # Priority class of their pods. Give them at least Fission's.
  priorityClassName: ""
  # Node selector of their pods.
  nodeSelector:
    kubernetes.io/os: linux
  # Tolerations of their pods.
  tolerations: []
  # Affinity of their pods.
  affinity: {}
  # Topology spread constraints of the injector's pods. Empty spreads them over nodes where possible.
  topologySpreadConstraints: []
  # More labels for the injector's pods.
  podLabels: {}
  # Annotations for the injector's pods.
  podAnnotations: {}

admissionPolicy:
  # Use ValidatingAdmissionPolicies to restrict the permissions that this chart adds to Fission's ServiceAccounts.
  enabled: true

archiveGuard:
  # Refuse a storage service pod that has Fission's own pruner on. After an uninstall, this admission policy stays while a tenant's archives need it.
  enabled: true

networkPolicy:
  # Block other pods' access to the ports behind the sidecars, unless a policy of yours already covers Fission's pods. isolate.network does so too.
  enabled: true

developerRoles:
  # Add permissions for Fission's objects to the ClusterRoles admin, edit and view.
  enabled: false

monitoring:
  podMonitor:
    # Create a PodMonitor for the Prometheus Operator.
    enabled: false
    # Its scrape interval.
    interval: 30s
  rules:
    # Create a PrometheusRule with the alerts.
    enabled: false
    # URL of your copy of docs/runbooks.md, for the alerts' links. Empty means that relative path.
    runbookURL: ""
  dashboards:
    # Create a ConfigMap with the Grafana dashboards.
    enabled: false
    # Labels by which your Grafana finds that ConfigMap.
    labels:
      grafana_dashboard: "1"
    # Annotations for that ConfigMap, such as a folder.
    annotations: {}
  # More labels for the PodMonitor and the PrometheusRule, by which your Prometheus selects them.
  labels: {}

# More labels for every object of the chart.
commonLabels: {}
