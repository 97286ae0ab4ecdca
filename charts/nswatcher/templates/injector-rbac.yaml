apiVersion: v1
kind: ServiceAccount
metadata:
  name: nswatcher-injector
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: injector
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatcher-injector
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: injector
rules:
  {{- if .Values.injector.webhook.enabled }}
  # Publish the certificate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [nswatcher-injector]
    verbs: [get, list, watch, update]
  {{- end }}
  # Say on a namespace that a sidecar has gone silent.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Warn of objects that nothing will serve, and see which namespaces need a silent component.
  - apiGroups: [fission.io]
    resources: [timetriggers, kuberneteswatchtriggers, messagequeuetriggers, canaryconfigs, environments]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatcher-injector
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: injector
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nswatcher-injector
subjects:
  - kind: ServiceAccount
    name: nswatcher-injector
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatcher-injector
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: injector
rules:
  {{- if .Values.injector.webhook.enabled }}
  # Keep the certificate. RBAC cannot limit a create by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [nswatcher-injector-tls]
    verbs: [get, list, watch, update]
  {{- if .Values.injector.rollFission }}
  # Submit each new pod as a dry run first. The policy nswatcher-dry-runs refuses any other create.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  # Roll Fission's pods.
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    resourceNames: [executor, router, buildermgr, timer, kubewatcher, mqtrigger-kafka, mqtrigger-keda, canaryconfig, storagesvc]
    verbs: [patch]
  # Stop an old storage pod whose replacement waits for its volume. ReplicaSets have generated names.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets/scale]
    verbs: [patch]
  {{- end }}
  {{- end }}
  # See which components are installed, and whether their sidecars are current and alive.
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, list, watch]
  # Follow the settings, and keep a copy of the last good ones.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nswatcher]
    verbs: [list, watch, patch]
  # Elect a leader.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nswatcher-injector]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nswatcher-injector
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: injector
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nswatcher-injector
subjects:
  - kind: ServiceAccount
    name: nswatcher-injector
    namespace: {{ .Release.Namespace | quote }}
