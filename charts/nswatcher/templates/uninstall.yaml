{{- /* After the release is deleted, this hook stops tenants' KEDA connectors, and restarts Fission's pods without the sidecar.
While a tenant has archives, it keeps Fission's pruner off. */ -}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nswatcher-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: uninstall
  annotations: {{- toYaml $hook | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatcher-uninstall
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: uninstall
  annotations: {{- toYaml $hook | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces/status]
    verbs: [update]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, delete]
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [update]
  - apiGroups: [keda.sh]
    resources: [scaledobjects, triggerauthentications]
    verbs: [list, delete]
  - apiGroups: [fission.io]
    resources: [packages]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [nswatcher-archive-guard]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatcher-uninstall
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: uninstall
  annotations: {{- toYaml $hook | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nswatcher-uninstall
subjects:
  - kind: ServiceAccount
    name: nswatcher-uninstall
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatcher-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: uninstall
  annotations: {{- toYaml $hook | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nswatcher]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [deletecollection]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    resourceNames: [nswatcher-test]
    verbs: [delete]
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [list, patch]
  # To stop an old storage pod whose replacement waits for its volume. ReplicaSet names are generated, so there are no resourceNames.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets/scale]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nswatcher-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: uninstall
  annotations: {{- toYaml $hook | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nswatcher-uninstall
subjects:
  - kind: ServiceAccount
    name: nswatcher-uninstall
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: nswatcher-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: uninstall
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels:
        {{- include "nswatcher.labels" . | nindent 8 }}
        app.kubernetes.io/component: uninstall
      annotations: {{- include "nswatcher.unmeshed" . | nindent 8 }}
    spec:
      serviceAccountName: nswatcher-uninstall
      restartPolicy: Never
      {{- include "nswatcher.pod" . | nindent 6 }}
      containers:
        - name: eject
          args: [injector, eject]
          {{- include "nswatcher.container" . | nindent 10 }}
