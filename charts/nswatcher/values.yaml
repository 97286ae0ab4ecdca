# Install this chart in Fission's namespace. Most values reach running pods within seconds.
# One whose comment says "Replaces pods" shapes a pod, as do image, imagePullSecrets and sidecar.

image:
  # Registry host, with any path below it. Empty for an image that was loaded onto the nodes.
  registry: ""
  # Name of the image in the registry.
  repository: nswatcher
  # Tag of the image. Empty means the chart's appVersion.
  tag: ""
  # Digest such as sha256:..., which wins over the tag.
  digest: ""
  # Pull policy of the image.
  pullPolicy: IfNotPresent
# Pull secrets as `- name: NAME`, for our pods and added to Fission's.
imagePullSecrets: []

# "auto" serves namespaces as the installed Fission needs. "provision-only" is for a build of Fission that watches namespaces itself. Replaces pods.
mode: auto
# Labels that make a namespace managed: key=value terms joined by commas.
selector: fission.io/managed=true
# Namespaces that are refused even when labelled, beside kube-* and Fission's own.
protectedNamespaces: []
# Namespaces that a sidecar works on at the same time.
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
  # Annotations for those accounts, such as a cloud identity.
  annotations: {}

offboarding:
  # Time from the label's removal to the removal of the namespace's function pods and accounts.
  gracePeriod: 5m
  # Offboarding pauses for a confirmation when at least this many namespaces leave at once and pausePercent is reached.
  pauseCount: 5
  # Share of all managed namespaces, in percent, that must be leaving for that pause.
  pausePercent: 50

shards:
  # Memory for all shards of one sidecar. Past it, further namespaces wait, with a reason. Above 2816Mi it raises the default memory limit, which replaces pods.
  memoryBudget: 2Gi
  # Memory for one shard. The annotation nswatcher.fission.io/memory-cap overrides it for a namespace.
  memoryCap: 128Mi
  # Idle time after which a shard that holds nothing is stopped. A request wakes it.
  sleepAfter: 10m

shardPods:
  # Pods that only run executor shards, each with a shards.memoryBudget of its own. With none, the executor's sidecar runs them all.
  replicas: 0
  # Their resources, laid over sidecar.resources. Request what you expect a pod's shards to use. This and the values below replace these pods.
  resources:
    requests:
      cpu: 100m
      memory: 2Gi
  # Their node selector. Empty means the executor's.
  nodeSelector: {}
  # Their tolerations, beside the executor's.
  tolerations: []
  # Their priority class. Empty means the executor's.
  priorityClassName: ""

routes:
  # What calls managed functions: the sidecar itself (bridge), or a process of Fission's router for each namespace (stock). Replaces router pods.
  engine: bridge
  # HTTP triggers that one namespace may have.
  maxTriggers: 1000
  # Calls of one namespace that a router pod runs at once. Further ones get 429. The annotation nswatcher.fission.io/max-in-flight overrides it.
  maxInFlight: 4000
  # Connections that a router pod keeps open. Past it, the one that has waited longest for a request is closed.
  maxConnections: 10000
  # Time that a caller has to send its request's header.
  headerTimeout: 30s
  # Requests that may wait for Fission's router container, or for one namespace's router shard. Further ones get 503.
  maxHeld: 256
  # Longest wait of such a request.
  holdTimeout: 10s
  # Limit each namespace to paths below /NAME/ and to the hosts listed for it.
  confine: false
  # Time for which a stopping router still accepts requests, while its endpoint is withdrawn. Replaces router pods.
  drainDelay: 5s
  # Longest wait after that for requests in flight. Replaces router pods.
  drainTimeout: 20s

pruner:
  # Remove archives that no Package in any namespace refers to. null means only if Fission's own pruner is enabled.
  enabled: null
  # Time between rounds. 0s means Fission's own interval.
  interval: 0s
  # Time for which an archive must have been unreferenced.
  gracePeriod: 1h

# "strict" turns on every part of "isolate", for tenants that do not trust each other. "none" turns on none.
isolation: none
# Each part alone. null follows "isolation".
isolate:
  # Limit each namespace to its own paths and hosts, as routes.confine does.
  routes: null
  # Answer /fission-function/NAMESPACE/NAME only to Fission's components and to pods of that namespace.
  functionPaths: null
  # Refuse Fission objects that ask for a privileged pod, the host, another ServiceAccount or another namespace's objects.
  podSpecs: null
  # Keep other namespaces from function pods, builder pods and the executor, with NetworkPolicies.
  network: null
  # Refuse all callers that list or delete archives. Replaces the storage pod.
  archives: null

# OTEL_* variables for nswatcher alone. Without them, traces go where Fission's do. Replaces pods.
telemetry: {}

sidecar:
  # Resources of every sidecar, shards included, laid over the defaults of each component, which docs/reference/values.md lists.
  resources: {}
  # Resources of one component's sidecar, such as executor or router, laid over those.
  componentResources: {}

injector:
  # Replicas of the injector. While none is ready, no pod of Fission's can be created.
  replicas: 2
  # Replace Fission's pods when their sidecar is missing or stale. false leaves that to you.
  rollFission: true
  webhook:
    # Inject through a mutating webhook. With false, pass Fission's manifests through `nswatcher inject`.
    enabled: true
    # Seconds for which the API server waits for the webhook.
    timeoutSeconds: 10
    # Life of the webhook's certificate, at least 30s. It is renewed after two thirds of it.
    certificateLifetime: 2160h
  podDisruptionBudget:
    # Create a PodDisruptionBudget when there is more than one replica.
    enabled: true
    # Replicas that an eviction may take at once, as a count or a percentage.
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
  # Spread of the injector's pods. Empty means over nodes, where possible.
  topologySpreadConstraints: []
  # More labels for the injector's pods.
  podLabels: {}
  # Annotations for the injector's pods.
  podAnnotations: {}

admissionPolicy:
  # Fence the rights that Fission's accounts gain with a ValidatingAdmissionPolicy.
  enabled: true

archiveGuard:
  # Refuse a storage service whose own pruner is on. This policy stays after an uninstall.
  enabled: true

networkPolicy:
  # Keep other pods away from the shards' ports, unless a policy of yours isolates Fission's pods.
  enabled: true

developerRoles:
  # Add rights on Fission's objects to the roles admin, edit and view.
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
    # Where your readers find docs/runbooks.md. Empty means that relative path.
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
