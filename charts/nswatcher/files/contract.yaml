# Generated from provisioner/contract by `go test ./provisioner/contract -update`. Do not edit.
components:
- account: fission-executor
  conditions:
  - FissionProvisioned
  - FissionRecord
  - FissionTrace
  - FissionWorkloads
  role: nswatcher-executor
  rules:
    cluster:
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - namespaces/status
      verbs:
      - patch
    - apiGroups:
      - ""
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - rbac.authorization.k8s.io
      resourceNames:
      - nswatcher-executor-tenant
      resources:
      - clusterroles
      verbs:
      - get
    - apiGroups:
      - fission.io
      resources:
      - functions
      - environments
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - list
      - watch
    - apiGroups:
      - apps
      resources:
      - deployments
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - services
      verbs:
      - list
      - watch
    - apiGroups:
      - autoscaling
      resources:
      - horizontalpodautoscalers
      verbs:
      - list
      - watch
    - apiGroups:
      - fission.io
      resources:
      - packages
      verbs:
      - list
      - watch
    - apiGroups:
      - fission.io
      resources:
      - timetriggers
      - kuberneteswatchtriggers
      - messagequeuetriggers
      - canaryconfigs
      verbs:
      - list
      - watch
    - apiGroups:
      - authentication.k8s.io
      resources:
      - tokenreviews
      verbs:
      - create
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - get
    - apiGroups:
      - rbac.authorization.k8s.io
      resources:
      - rolebindings
      verbs:
      - create
    - apiGroups:
      - rbac.authorization.k8s.io
      resourceNames:
      - nswatcher-executor-tenant
      - nswatcher-buildermgr-tenant
      - nswatcher-kubewatcher-tenant
      - nswatcher-kafka-tenant
      - nswatcher-keda-tenant
      - nswatcher-canaryconfig-tenant
      resources:
      - clusterroles
      verbs:
      - bind
    - apiGroups:
      - ""
      resourceNames:
      - fission-fetcher
      - fission-builder
      resources:
      - serviceaccounts
      verbs:
      - list
      - watch
    - apiGroups:
      - rbac.authorization.k8s.io
      resourceNames:
      - nswatcher-fetcher
      - nswatcher-builder
      resources:
      - roles
      verbs:
      - list
      - watch
    - apiGroups:
      - rbac.authorization.k8s.io
      resources:
      - rolebindings
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resourceNames:
      - fission-fetcher
      - fission-builder
      resources:
      - serviceaccounts
      verbs:
      - get
      - update
      - delete
    - apiGroups:
      - rbac.authorization.k8s.io
      resourceNames:
      - nswatcher-fetcher
      - nswatcher-builder
      resources:
      - roles
      verbs:
      - get
      - update
      - delete
    - apiGroups:
      - rbac.authorization.k8s.io
      resourceNames:
      - nswatcher-executor
      - nswatcher-buildermgr
      - nswatcher-kubewatcher
      - nswatcher-kafka
      - nswatcher-keda
      - nswatcher-canaryconfig
      - nswatcher-fetcher
      - nswatcher-builder
      - nswatcher-timer
      resources:
      - rolebindings
      verbs:
      - get
      - update
      - delete
    - apiGroups:
      - fission.io
      resources:
      - fissiontenants
      verbs:
      - create
      - patch
      - delete
    - apiGroups:
      - rbac.authorization.k8s.io
      resourceNames:
      - fission-fetcher
      - fission-builder
      - fission-fetcher-websocket
      - fission-executor-workload
      - fission-buildermgr-workload
      resources:
      - rolebindings
      verbs:
      - get
      - delete
    home:
    - apiGroups:
      - coordination.k8s.io
      resourceNames:
      - nswatcher-executor
      resources:
      - leases
      verbs:
      - get
      - create
      - update
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - get
    - apiGroups:
      - ""
      resourceNames:
      - nswatcher
      resources:
      - configmaps
      verbs:
      - list
      - watch
    tenant:
    - apiGroups:
      - fission.io
      resources:
      - functions
      - environments
      verbs:
      - get
    - apiGroups:
      - fission.io
      resources:
      - packages
      verbs:
      - get
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - get
    - apiGroups:
      - ""
      resources:
      - configmaps
      - secrets
      verbs:
      - get
    - apiGroups:
      - ""
      resources:
      - configmaps
      - secrets
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - patch
      - delete
    - apiGroups:
      - apps
      resources:
      - deployments
      verbs:
      - get
      - create
      - update
      - patch
      - delete
    - apiGroups:
      - apps
      resources:
      - deployments/scale
      verbs:
      - update
    - apiGroups:
      - ""
      resources:
      - services
      verbs:
      - get
      - create
      - update
      - delete
    - apiGroups:
      - autoscaling
      resources:
      - horizontalpodautoscalers
      verbs:
      - get
      - create
      - update
      - delete
    - apiGroups:
      - apps
      resources:
      - replicasets
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - events
      verbs:
      - list
      - watch
    - apiGroups:
      - metrics.k8s.io
      resources:
      - pods
      verbs:
      - list
    - apiGroups:
      - ""
      resources:
      - serviceaccounts
      verbs:
      - create
    - apiGroups:
      - rbac.authorization.k8s.io
      resources:
      - roles
      verbs:
      - create
    - apiGroups:
      - rbac.authorization.k8s.io
      resourceNames:
      - nswatcher-fetcher
      - nswatcher-builder
      resources:
      - roles
      verbs:
      - bind
    - apiGroups:
      - authorization.k8s.io
      resources:
      - localsubjectaccessreviews
      verbs:
      - create
  tenantRole: nswatcher-executor-tenant
- account: fission-router
  conditions:
  - FissionRouted
  - FissionRefusedTriggers
  - FissionReady
  - FissionRouterShard
  role: nswatcher-router
  rules:
    cluster:
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - namespaces/status
      verbs:
      - patch
    - apiGroups:
      - ""
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - fission.io
      resources:
      - httptriggers
      - functions
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - get
    home:
    - apiGroups:
      - coordination.k8s.io
      resourceNames:
      - nswatcher-router
      resources:
      - leases
      verbs:
      - get
      - create
      - update
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - get
    - apiGroups:
      - coordination.k8s.io
      resources:
      - leases
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - configmaps
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - configmaps
      verbs:
      - create
      - update
      - delete
- account: fission-buildermgr
  conditions:
  - FissionBuildermgrShard
  role: nswatcher-buildermgr
  rules:
    cluster:
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - namespaces/status
      verbs:
      - patch
    - apiGroups:
      - ""
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - rbac.authorization.k8s.io
      resourceNames:
      - nswatcher-buildermgr-tenant
      resources:
      - clusterroles
      verbs:
      - get
    - apiGroups:
      - fission.io
      resources:
      - environments
      - packages
      verbs:
      - list
      - watch
    home:
    - apiGroups:
      - coordination.k8s.io
      resourceNames:
      - nswatcher-buildermgr
      resources:
      - leases
      verbs:
      - get
      - create
      - update
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - get
    - apiGroups:
      - ""
      resourceNames:
      - nswatcher
      resources:
      - configmaps
      verbs:
      - list
      - watch
    - apiGroups:
      - apps
      resources:
      - deployments
      verbs:
      - list
      - watch
    tenant:
    - apiGroups:
      - fission.io
      resources:
      - functions
      verbs:
      - list
    - apiGroups:
      - fission.io
      resources:
      - environments
      verbs:
      - get
    - apiGroups:
      - fission.io
      resources:
      - packages
      - functions
      verbs:
      - update
    - apiGroups:
      - fission.io
      resources:
      - packages
      verbs:
      - patch
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - list
      - watch
    - apiGroups:
      - apps
      resources:
      - deployments
      verbs:
      - list
      - create
      - delete
    - apiGroups:
      - ""
      resources:
      - services
      verbs:
      - list
      - create
      - delete
  tenantRole: nswatcher-buildermgr-tenant
- account: fission-timer
  conditions:
  - FissionTimerShard
  role: nswatcher-timer
  rules:
    cluster:
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - namespaces/status
      verbs:
      - patch
    - apiGroups:
      - ""
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - fission.io
      resources:
      - timetriggers
      verbs:
      - list
      - watch
    home:
    - apiGroups:
      - coordination.k8s.io
      resourceNames:
      - nswatcher-timer
      resources:
      - leases
      verbs:
      - get
      - create
      - update
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - get
    - apiGroups:
      - ""
      resourceNames:
      - nswatcher
      resources:
      - configmaps
      verbs:
      - list
      - watch
    - apiGroups:
      - apps
      resources:
      - deployments
      verbs:
      - list
      - watch
    - apiGroups:
      - coordination.k8s.io
      resourceNames:
      - nswatcher-ticks
      resources:
      - leases
      verbs:
      - get
      - create
      - patch
- account: fission-kubewatcher
  conditions:
  - FissionKubewatcherShard
  role: nswatcher-kubewatcher
  rules:
    cluster:
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - namespaces/status
      verbs:
      - patch
    - apiGroups:
      - ""
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - rbac.authorization.k8s.io
      resourceNames:
      - nswatcher-kubewatcher-tenant
      resources:
      - clusterroles
      verbs:
      - get
    - apiGroups:
      - fission.io
      resources:
      - kuberneteswatchtriggers
      verbs:
      - list
      - watch
    home:
    - apiGroups:
      - coordination.k8s.io
      resourceNames:
      - nswatcher-kubewatcher
      resources:
      - leases
      verbs:
      - get
      - create
      - update
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - get
    - apiGroups:
      - ""
      resourceNames:
      - nswatcher
      resources:
      - configmaps
      verbs:
      - list
      - watch
    - apiGroups:
      - apps
      resources:
      - deployments
      verbs:
      - list
      - watch
    tenant:
    - apiGroups:
      - fission.io
      resources:
      - functions
      verbs:
      - list
    - apiGroups:
      - ""
      resources:
      - pods
      - services
      - replicationcontrollers
      verbs:
      - watch
    - apiGroups:
      - batch
      resources:
      - jobs
      verbs:
      - watch
  tenantRole: nswatcher-kubewatcher-tenant
- account: fission-kafka
  conditions:
  - FissionKafkaShard
  role: nswatcher-kafka
  rules:
    cluster:
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - namespaces/status
      verbs:
      - patch
    - apiGroups:
      - ""
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - rbac.authorization.k8s.io
      resourceNames:
      - nswatcher-kafka-tenant
      resources:
      - clusterroles
      verbs:
      - get
    - apiGroups:
      - fission.io
      resources:
      - messagequeuetriggers
      verbs:
      - list
      - watch
    home:
    - apiGroups:
      - coordination.k8s.io
      resourceNames:
      - nswatcher-kafka
      resources:
      - leases
      verbs:
      - get
      - create
      - update
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - get
    - apiGroups:
      - ""
      resourceNames:
      - nswatcher
      resources:
      - configmaps
      verbs:
      - list
      - watch
    - apiGroups:
      - apps
      resources:
      - deployments
      verbs:
      - list
      - watch
    tenant:
    - apiGroups:
      - fission.io
      resources:
      - functions
      verbs:
      - list
  tenantRole: nswatcher-kafka-tenant
- account: fission-keda
  conditions:
  - FissionKedaShard
  role: nswatcher-keda
  rules:
    cluster:
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - namespaces/status
      verbs:
      - patch
    - apiGroups:
      - ""
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - rbac.authorization.k8s.io
      resourceNames:
      - nswatcher-keda-tenant
      resources:
      - clusterroles
      verbs:
      - get
    - apiGroups:
      - fission.io
      resources:
      - messagequeuetriggers
      verbs:
      - list
      - watch
    home:
    - apiGroups:
      - coordination.k8s.io
      resourceNames:
      - nswatcher-keda
      resources:
      - leases
      verbs:
      - get
      - create
      - update
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - get
    - apiGroups:
      - ""
      resourceNames:
      - nswatcher
      resources:
      - configmaps
      verbs:
      - list
      - watch
    - apiGroups:
      - apps
      resources:
      - deployments
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - list
      - watch
    tenant:
    - apiGroups:
      - fission.io
      resources:
      - functions
      verbs:
      - list
    - apiGroups:
      - ""
      resources:
      - secrets
      verbs:
      - get
    - apiGroups:
      - apps
      resources:
      - deployments
      verbs:
      - list
      - create
      - update
      - delete
    - apiGroups:
      - keda.sh
      resources:
      - scaledobjects
      - triggerauthentications
      verbs:
      - get
      - list
      - create
      - update
      - delete
  tenantRole: nswatcher-keda-tenant
- account: fission-canaryconfig
  conditions:
  - FissionCanaryconfigShard
  role: nswatcher-canaryconfig
  rules:
    cluster:
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - namespaces/status
      verbs:
      - patch
    - apiGroups:
      - ""
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - rbac.authorization.k8s.io
      resourceNames:
      - nswatcher-canaryconfig-tenant
      resources:
      - clusterroles
      verbs:
      - get
    - apiGroups:
      - fission.io
      resources:
      - canaryconfigs
      verbs:
      - list
      - watch
    home:
    - apiGroups:
      - coordination.k8s.io
      resourceNames:
      - nswatcher-canaryconfig
      resources:
      - leases
      verbs:
      - get
      - create
      - update
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - get
    - apiGroups:
      - ""
      resourceNames:
      - nswatcher
      resources:
      - configmaps
      verbs:
      - list
      - watch
    - apiGroups:
      - apps
      resources:
      - deployments
      verbs:
      - list
      - watch
    tenant:
    - apiGroups:
      - fission.io
      resources:
      - canaryconfigs
      - httptriggers
      verbs:
      - get
      - update
  tenantRole: nswatcher-canaryconfig-tenant
- account: fission-storagesvc
  role: nswatcher-storagesvc
  rules:
    cluster:
    - apiGroups:
      - fission.io
      resources:
      - packages
      verbs:
      - list
      - watch
    home:
    - apiGroups:
      - coordination.k8s.io
      resourceNames:
      - nswatcher-storagesvc
      resources:
      - leases
      verbs:
      - get
      - create
      - update
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - get
    - apiGroups:
      - ""
      resourceNames:
      - nswatcher
      resources:
      - configmaps
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - events
      verbs:
      - create
      - patch
delegates:
- account: fission-fetcher
  role: nswatcher-fetcher
  rules:
    tenant:
    - apiGroups:
      - fission.io
      resources:
      - packages
      verbs:
      - get
    - apiGroups:
      - ""
      resources:
      - configmaps
      - secrets
      verbs:
      - get
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - get
    - apiGroups:
      - ""
      resources:
      - events
      verbs:
      - create
      - patch
- account: fission-builder
  role: nswatcher-builder
  rules:
    tenant:
    - apiGroups:
      - fission.io
      resources:
      - packages
      verbs:
      - get
    - apiGroups:
      - ""
      resources:
      - configmaps
      - secrets
      verbs:
      - get
injector:
  core:
    cluster:
    - apiGroups:
      - ""
      resources:
      - namespaces
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - namespaces/status
      verbs:
      - patch
    - apiGroups:
      - ""
      resources:
      - events
      verbs:
      - create
      - patch
    - apiGroups:
      - fission.io
      resources:
      - timetriggers
      - kuberneteswatchtriggers
      - messagequeuetriggers
      - canaryconfigs
      - environments
      verbs:
      - list
      - watch
    home:
    - apiGroups:
      - apps
      resources:
      - deployments
      - daemonsets
      verbs:
      - list
      - watch
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - get
      - list
      - watch
    - apiGroups:
      - ""
      resourceNames:
      - nswatcher
      resources:
      - configmaps
      verbs:
      - list
      - watch
      - patch
    - apiGroups:
      - coordination.k8s.io
      resources:
      - leases
      verbs:
      - list
      - watch
    - apiGroups:
      - coordination.k8s.io
      resourceNames:
      - nswatcher-injector
      resources:
      - leases
      verbs:
      - get
      - create
      - update
  rolling:
    home:
    - apiGroups:
      - ""
      resources:
      - pods
      verbs:
      - create
    - apiGroups:
      - apps
      resourceNames:
      - executor
      - router
      - buildermgr
      - timer
      - kubewatcher
      - mqtrigger-kafka
      - mqtrigger-keda
      - canaryconfig
      - storagesvc
      resources:
      - deployments
      - daemonsets
      verbs:
      - patch
    - apiGroups:
      - ""
      resources:
      - persistentvolumeclaims
      verbs:
      - get
    - apiGroups:
      - apps
      resources:
      - replicasets/scale
      verbs:
      - patch
  webhook:
    cluster:
    - apiGroups:
      - admissionregistration.k8s.io
      resourceNames:
      - nswatcher-injector
      resources:
      - mutatingwebhookconfigurations
      verbs:
      - get
      - list
      - watch
      - update
    home:
    - apiGroups:
      - ""
      resources:
      - secrets
      verbs:
      - create
    - apiGroups:
      - ""
      resourceNames:
      - nswatcher-injector-tls
      resources:
      - secrets
      verbs:
      - get
      - list
      - watch
      - update
injectorConditions:
- FissionSidecars
- FissionArchives
- FissionReady
tenantControllerBindings:
- fission-fetcher
- fission-builder
- fission-fetcher-websocket
- fission-executor-workload
- fission-buildermgr-workload
